#include "capture/bpf/ticks.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/containers.h"
#include "capture/bpf/perf.h"

/* In mean periods. Their reciprocals add up to 1. */
static const double timer_periods[] = {1.6180339887498949, 2.6180339887498949};

struct ticks {
    int *fds; /* for each online CPU, one of each timer */
};

static uint64_t timer_period_ns(size_t index, uint64_t period_ns)
{
    return (uint64_t)((double)period_ns * timer_periods[index % COUNT_OF(timer_periods)]);
}

static struct error *open_error(int code)
{
    if (code == EACCES || code == EPERM)
        return error_new(ERROR_PERMISSION,
                         "cannot open a CPU timer: perf_event_open is forbidden. Run with sudo; "
                         "kernel.perf_event_paranoid above 2 asks for CAP_SYS_ADMIN, and a "
                         "container's seccomp profile must allow the call.");
    return error_new(ERROR_UNSUPPORTED,
                     "cannot open a CPU timer: %s. The kernel needs CONFIG_PERF_EVENTS and "
                     "CONFIG_BPF_EVENTS.",
                     strerror(code));
}

struct error *ticks_open(uint64_t period_ns, struct ticks **out)
{
    AUTO(ticks) struct ticks *ticks = xalloc(sizeof(*ticks));
    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        for (size_t timer = 0; timer < COUNT_OF(timer_periods); timer++) {
            struct perf_event_attr attributes = {
                .type = PERF_TYPE_SOFTWARE,
                .config = PERF_COUNT_SW_CPU_CLOCK,
                .sample_period = timer_period_ns(timer, period_ns),
                .exclude_idle = 1,
            };
            int fd = perf_open(attributes, -1, cpu);
            if (fd < 0 && errno == ENODEV && timer == 0)
                break; /* the CPU is offline */
            if (fd < 0)
                return open_error(errno);
            arrput(ticks->fds, fd);
        }
    }
    if (!ticks->fds)
        return open_error(ENODEV);
    *out = TAKE(ticks);
    return NULL;
}

struct error *ticks_start(struct ticks *ticks, int program_fd)
{
    for (ptrdiff_t i = 0; i < arrlen(ticks->fds); i++)
        if (ioctl(ticks->fds[i], PERF_EVENT_IOC_SET_BPF, program_fd) != 0)
            return open_error(errno);
    return NULL;
}

void ticks_set_period(struct ticks *ticks, uint64_t period_ns)
{
    for (size_t i = 0; i < arrlenu(ticks->fds); i++) {
        uint64_t timer_ns = timer_period_ns(i, period_ns);
        ioctl(ticks->fds[i], PERF_EVENT_IOC_PERIOD, &timer_ns);
    }
}

void ticks_free(struct ticks *ticks)
{
    if (!ticks)
        return;
    for (ptrdiff_t i = 0; i < arrlen(ticks->fds); i++)
        close(ticks->fds[i]);
    arrfree(ticks->fds);
    free(ticks);
}
