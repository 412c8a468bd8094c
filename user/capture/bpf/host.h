/* What the BPF backend needs of this machine. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/utsname.h>

#include "base/error.h"

#define HOST_BTF_PATH "/sys/kernel/btf/vmlinux"

/* Each returns NULL if all is well, and otherwise the cause and the remedy. */
struct error *host_check_privileges(void);
struct error *host_check_lockdown(void);
struct error *host_check_btf(void);
struct error *host_check_helpers(void); /* needs the privileges */
struct error *host_check_hazards(void);

/* The first failure of the host_check_ functions, but for the helpers, which are checked only after
 * a failed load. */
struct error *host_require_all(bool allow_unsafe_kernel);

/* Whether maps and programs count against RLIMIT_MEMLOCK, as they did before Linux 5.11. */
bool host_charges_locked_memory(void);

/* Whether we are not root, and were given none of the capabilities that BPF needs. */
bool host_user_is_ordinary(void);

/* Whether we may read the processes of other users. */
bool host_reads_any_process(void);

/* Whether we may open mapped files through /proc/PID/map_files, which has deleted ones too. */
bool host_opens_mapped_files(void);

/* A fault by which sampling can freeze a machine. The members are parts of a message. */
struct kernel_hazard {
    const char *danger;
    const char *safe_releases;
    const char *commit; /* that mends it */
};

extern const struct kernel_hazard hazard_usercopy;
extern const struct kernel_hazard hazard_ring_lock;
extern const struct kernel_hazard hazard_backports; /* the number says nothing of what it holds */

/* Judges a kernel by its `uname -r` and `uname -v`. NULL only if it is known to be safe. */
const struct kernel_hazard *kernel_find_hazard(const char *release, const char *version);

/* The same for the running kernel, whose symbols can clear it of hazard_backports. */
const struct kernel_hazard *host_find_hazard(const struct utsname *kernel);

/* Whether it is safe and possible on that kernel to give a task storage at a tick, and perhaps also
 * as the scheduler switches tasks. */
bool kernel_gives_task_storage(const char *release, const char *version, bool at_switches);

/* Whether a tracepoint's program can be preempted there. Until it goes on, the kernel skips it for
 * every other task on that CPU. So it needs a backup: a second program, attached after it, that
 * does the work if the first did not. */
bool kernel_skips_programs(const char *release);

/* kernel.perf_event_max_sample_rate, which the kernel lowers when interrupts take long. */
uint64_t host_max_rate_hz(void);
