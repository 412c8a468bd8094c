#include "capture/bpf/watchpoint.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/containers.h"
#include "capture/bpf/perf.h"

/* On arm64 the trap comes before the store, and a kernel before 6.6 that runs a BPF program on it
 * never steps over the instruction, which hangs the target. */
#ifdef __x86_64__
static const bool traps_after_store = true;
#else
static const bool traps_after_store = false;
#endif

struct watchpoint {
    int *fds;
};

struct watchpoint *watchpoint_open(const struct process *process, remote_addr address,
                                   int program_fd)
{
    if (!traps_after_store)
        return NULL;
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_BREAKPOINT,
        .bp_type = HW_BREAKPOINT_W,
        .bp_addr = address,
        .bp_len = HW_BREAKPOINT_LEN_4,
        .sample_period = 1,
        .disabled = 1,
        .exclude_kernel = 1,
        .inherit = 1,
        .inherit_thread = 1,
        .remove_on_exec = 1,
    };
    struct watchpoint watchpoint = {0};
    AUTO(array) int *tids = process_threads(process);
    for (ptrdiff_t i = 0; i < arrlen(tids); i++) {
        int fd = perf_open(attributes, tids[i], -1);
        if (fd < 0)
            continue; /* collections on this thread are inferred from samples */
        if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) == 0)
            ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
        arrput(watchpoint.fds, fd);
    }
    if (!watchpoint.fds)
        return NULL;
    struct watchpoint *result = xalloc(sizeof(*result));
    *result = watchpoint;
    return result;
}

void watchpoint_free(struct watchpoint *watchpoint)
{
    if (!watchpoint)
        return;
    for (ptrdiff_t i = 0; i < arrlen(watchpoint->fds); i++)
        close(watchpoint->fds[i]);
    arrfree(watchpoint->fds);
    free(watchpoint);
}
