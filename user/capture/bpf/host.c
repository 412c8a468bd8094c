#include "capture/bpf/host.h"

#include <bpf/btf.h>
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

bool host_user_is_ordinary(void)
{
    return geteuid() != 0 && !holds_capability(CAP_BPF) && !holds_capability(CAP_PERFMON) &&
           !holds_capability(CAP_SYS_ADMIN);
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

/* The ring buffer is the latest thing that every build needs. */
struct error *host_check_helpers(void)
{
    if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_ringbuf_output, NULL) == 0)
        return error_new(ERROR_UNSUPPORTED,
                         "cannot load BPF programs: the kernel has no ring buffer. "
                         "Boot Linux 5.10 or newer.");
    return NULL;
}

/* The struct went when the kernel began to charge a cgroup instead. No program can probe for that,
 * since the user's other programs may have used up the limit. */
bool host_charges_locked_memory(void)
{
    struct btf *types = btf__load_vmlinux_btf();
    bool charges = types && btf__find_by_name_kind(types, "bpf_map_memory", BTF_KIND_STRUCT) > 0;
    btf__free(types);
    return charges;
}

/* Reads up to three numbers with dots between them. */
static void parse_release(const char *text, long numbers[3])
{
    char *end = NULL;
    for (int i = 0; i < 3 && (i == 0 || *end == '.'); i++, text = end + 1)
        numbers[i] = strtol(text, &end, 10);
}

struct kernel {
    long series; /* 601 for Linux 6.1 */
    long patch;
    bool is_el9;   /* RHEL 9 or a rebuild of it, which stays at 5.14.0 whatever it takes in */
    long build[3]; /* {362, 24, 1} for 5.14.0-362.24.1.el9_3 */
};

static struct kernel identify(const char *release, const char *version)
{
    /* Debian's release may end in .0, with the true number in its version, after any epoch. */
    const char *debian = strstr(version, "Debian ");
    const char *text = debian ? debian + strlen("Debian ") : release;
    size_t digits = strspn(text, "0123456789");
    long numbers[3] = {0};
    parse_release(text[digits] == ':' ? text + digits + 1 : text, numbers);
    struct kernel kernel = {.series = numbers[0] * 100 + numbers[1], .patch = numbers[2]};
    kernel.is_el9 = strncmp(release, "5.14.0-", strlen("5.14.0-")) == 0 && strstr(release, ".el9");
    if (kernel.is_el9)
        parse_release(release + strlen("5.14.0-"), kernel.build);
    return kernel;
}

/* With hardened usercopy, a read of user memory took a lock that the interrupted code could hold.
 * RHEL 9.2 is build 284, 9.3 is 362 and 9.4 is 427. The builds between those are CentOS Stream's,
 * and are not known to be safe. */
static bool has_usercopy_deadlock(struct kernel kernel)
{
    if (kernel.is_el9)
        return kernel.build[0] == 362 ? kernel.build[1] < 24
                                      : kernel.build[0] > 284 && kernel.build[0] < 427;
    switch (kernel.series) {
    case 519:
    case 600:
    case 602:
        return true;
    case 601:
        return kernel.patch < 36;
    case 603:
        return kernel.patch < 10;
    default:
        return false;
    }
}

/* On a real-time kernel, only a raw spinlock may be taken in an interrupt or in the scheduler.
 * RHEL 9.5 is build 503, and 9.6 is 570. */
static bool has_raw_ring_lock(struct kernel kernel)
{
    if (kernel.is_el9)
        return kernel.build[0] == 503 ? kernel.build[1] >= 22 : kernel.build[0] >= 570;
    switch (kernel.series) {
    case 601:
        return kernel.patch >= 115;
    case 606:
        return kernel.patch >= 84;
    case 611:
        return kernel.patch >= 6;
    default:
        return kernel.series >= 612;
    }
}

const struct kernel_hazard hazard_usercopy = {
    "reading a process from a perf interrupt can freeze the machine",
    "6.1.36, 6.3.10, RHEL's 5.14.0-362.24.1 or later", "d319f344561d"};
const struct kernel_hazard hazard_ring_lock = {
    "on a real-time kernel, writing samples from an interrupt can freeze the machine",
    "6.1.115, 6.6.84, 6.12, RHEL's 5.14.0-503.22.1 or later", "8b62645b09f8"};
const struct kernel_hazard hazard_backports = {
    "its vendor seems to have backported a check by which sampling can freeze the machine",
    "6.1.36, 6.3.10 or later", "d319f344561d"};

const struct kernel_hazard *kernel_find_hazard(const char *release, const char *version)
{
    struct kernel kernel = identify(release, version);
    if (strstr(version, "PREEMPT_RT") && !has_raw_ring_lock(kernel))
        return &hazard_ring_lock;
    if (has_usercopy_deadlock(kernel))
        return &hazard_usercopy;
    return kernel.series < 517 && !kernel.is_el9 ? &hazard_backports : NULL;
}

/* Before Linux 6.4 task storage comes from kmalloc(), which may wake kswapd, and so wait for the
 * lock that the scheduler is holding. Many real-time kernels allocate nothing in an interrupt. */
bool kernel_gives_task_storage(const char *release, const char *version, bool at_switches)
{
    long numbers[3] = {0};
    parse_release(release, numbers);
    return !strstr(version, "PREEMPT_RT") && (!at_switches || numbers[0] * 100 + numbers[1] >= 604);
}

bool kernel_skips_programs(const char *release)
{
    long numbers[3] = {0};
    parse_release(release, numbers);
    return numbers[0] >= 7;
}

/* The check that takes the lock calls find_vmap_area(), which was static until then. */
static bool may_check_vmalloc_copies(void)
{
    AUTO(stream) FILE *symbols = fopen("/proc/kallsyms", "re");
    char line[1024];
    while (symbols && fgets(line, sizeof(line), symbols)) {
        if (strstr(line, " find_vmap_area\n"))
            return strstr(line, " T ");
        if (strstr(line, " _etext\n"))
            return false;
    }
    return true;
}

const struct kernel_hazard *host_find_hazard(const struct utsname *kernel)
{
    const struct kernel_hazard *hazard = kernel_find_hazard(kernel->release, kernel->version);
    return hazard == &hazard_backports && !may_check_vmalloc_copies() ? NULL : hazard;
}

struct error *host_check_hazards(void)
{
    struct utsname kernel = {0};
    uname(&kernel);
    const struct kernel_hazard *hazard = host_find_hazard(&kernel);
    if (!hazard)
        return NULL;
    return error_new(ERROR_UNSUPPORTED,
                     "will not sample on Linux %s: %s. Upgrade to %s; if your kernel has commit "
                     "%s, add --allow-unsafe-kernel.",
                     kernel.release, hazard->danger, hazard->safe_releases, hazard->commit);
}

struct error *host_require_all(bool allow_unsafe_kernel)
{
    TRY(host_check_privileges());
    TRY(host_check_lockdown());
    TRY(host_check_btf());
    return allow_unsafe_kernel ? NULL : host_check_hazards();
}

uint64_t host_max_rate_hz(void)
{
    AUTO(heap) char *rate = read_first_line("/proc/sys/kernel/perf_event_max_sample_rate");
    return rate ? strtoull(rate, NULL, 10) : UINT64_MAX;
}
