/* What the BPF backend needs of this machine. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define HOST_BTF_PATH "/sys/kernel/btf/vmlinux"

/* Each returns NULL if all is well, and otherwise the cause and the remedy. */
struct error *host_check_privileges(void);
struct error *host_check_lockdown(void);
struct error *host_check_btf(void);
struct error *host_check_helpers(void); /* needs the privileges */
struct error *host_check_user_reads(void);

/* The first failure of those above, but for the helpers: a load that fails is reason enough to
 * probe. Our clock must also be the kernel's own. */
struct error *host_require_all(bool allow_unsafe_kernel);

/* Whether we may read the processes of other users. */
bool host_reads_any_process(void);

/* Through /proc/PID/map_files, where a deleted one still is. */
bool host_opens_mapped_files(void);

/* Whether a kernel, by its `uname -r` and `uname -v`, can deadlock when a perf interrupt reads user
 * memory. */
bool kernel_can_deadlock(const char *release, const char *version);

/* Whether it is safe and possible there to give a task storage at a tick, and perhaps also as
 * the scheduler switches tasks. */
bool kernel_gives_task_storage(const char *release, const char *version, bool at_switches);

/* kernel.perf_event_max_sample_rate, which the kernel lowers when interrupts take long. */
uint64_t host_max_rate_hz(void);
