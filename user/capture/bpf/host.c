#include "capture/bpf/host.h"

#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "os/linux/proc.h"

#define FIRST_USER_NAMESPACE 0xeffffffdU /* PROC_USER_INIT_INO */

bool host_reads_any_process(void)
{
    return holds_capability(CAP_SYS_PTRACE);
}

bool host_opens_mapped_files(void)
{
    return holds_capability(CAP_CHECKPOINT_RESTORE) || holds_capability(CAP_SYS_ADMIN);
}

struct error *host_check_privileges(void)
{
    bool has_bpf = holds_capability(CAP_BPF) || holds_capability(CAP_SYS_ADMIN);
    bool has_perfmon = holds_capability(CAP_PERFMON) || holds_capability(CAP_SYS_ADMIN);
    if (!has_bpf || !has_perfmon)
        return error_new(ERROR_PERMISSION,
                         "cannot load BPF programs: %s missing. Run with sudo; in a container, add "
                         "the capabilities BPF, PERFMON and SYS_PTRACE.",
                         has_bpf       ? "CAP_PERFMON is"
                         : has_perfmon ? "CAP_BPF is"
                                       : "CAP_BPF and CAP_PERFMON are");

    struct stat users;
    if (stat("/proc/self/ns/user", &users) == 0 && users.st_ino != FIRST_USER_NAMESPACE)
        return error_new(ERROR_PERMISSION,
                         "cannot load BPF programs: inside a user namespace, such as a rootless "
                         "container, CAP_BPF and CAP_PERFMON do not count. Run on the host.");
    return NULL;
}

struct error *host_check_lockdown(void)
{
    AUTO(heap) char *modes = read_first_line("/sys/kernel/security/lockdown");
    if (modes && strstr(modes, "[confidentiality]"))
        return error_new(ERROR_UNSUPPORTED,
                         "cannot load BPF programs: the kernel is in lockdown (confidentiality), "
                         "which forbids them to read its memory. Boot with lockdown=integrity.");
    return NULL;
}

struct error *host_check_btf(void)
{
    if (access(HOST_BTF_PATH, R_OK) != 0)
        return error_new(ERROR_UNSUPPORTED,
                         "cannot load BPF programs: the kernel has no BTF at " HOST_BTF_PATH
                         ". Boot one built with CONFIG_DEBUG_INFO_BTF=y; in "
                         "a container, mount /sys.");
    return NULL;
}

/* bpf_ktime_get_ns() knows of no time namespace. */
static struct error *check_clock(void)
{
    if (proc_clock_offset_ns(getpid()) != 0)
        return error_new(ERROR_UNSUPPORTED,
                         "will not sample with BPF: our time namespace has shifted the monotonic "
                         "clock, and samples would bear the wrong times. Run outside it.");
    return NULL;
}

struct error *host_check_helpers(void)
{
    if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_loop, NULL) == 0)
        return error_new(ERROR_UNSUPPORTED, "cannot load BPF programs: the kernel has no bpf_loop. "
                                            "Boot Linux 5.17 or newer.");
    return NULL;
}

/* Reads up to three numbers with dots between them. */
static void parse_release(const char *text, long numbers[3])
{
    char *end = NULL;
    for (int i = 0; i < 3 && (i == 0 || *end == '.'); i++, text = end + 1)
        numbers[i] = strtol(text, &end, 10);
}

/* With hardened usercopy, such a read took a lock that the interrupted code could hold, until
 * commit d319f344561d. */
bool kernel_can_deadlock(const char *release, const char *version)
{
    long numbers[3] = {0};
    /* Debian's release always ends in .0, and the true number is in its version. */
    const char *debian = strstr(version, "Debian ");
    parse_release(debian ? debian + strlen("Debian ") : release, numbers);
    switch (numbers[0] * 100 + numbers[1]) {
    case 519:
    case 600:
    case 602:
        return true;
    case 601:
        return numbers[2] < 36;
    case 603:
        return numbers[2] < 10;
    default:
        return false;
    }
}

/* Before Linux 6.4 it comes from kmalloc(), which may wake kswapd, and so wait for the lock that
 * the scheduler is holding. Many real-time kernels allocate nothing in an interrupt. */
bool kernel_gives_task_storage(const char *release, const char *version, bool at_switches)
{
    long numbers[3] = {0};
    parse_release(release, numbers);
    return !strstr(version, "PREEMPT_RT") && (!at_switches || numbers[0] * 100 + numbers[1] >= 604);
}

struct error *host_check_user_reads(void)
{
    struct utsname kernel;
    if (uname(&kernel) == 0 && kernel_can_deadlock(kernel.release, kernel.version))
        return error_new(ERROR_UNSUPPORTED,
                         "will not sample on Linux %s: reading a process from a perf interrupt can "
                         "freeze the machine. Upgrade to 6.1.36, 6.3.10 or later; if your kernel "
                         "has commit d319f344561d, add --allow-unsafe-kernel.",
                         kernel.release);
    return NULL;
}

struct error *host_require_all(bool allow_unsafe_kernel)
{
    TRY(host_check_privileges());
    TRY(host_check_lockdown());
    TRY(host_check_btf());
    TRY(check_clock());
    return allow_unsafe_kernel ? NULL : host_check_user_reads();
}

uint64_t host_max_rate_hz(void)
{
    AUTO(heap) char *rate = read_first_line("/proc/sys/kernel/perf_event_max_sample_rate");
    return rate ? strtoull(rate, NULL, 10) : UINT64_MAX;
}
