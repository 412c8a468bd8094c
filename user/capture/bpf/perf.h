#pragma once

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns -1 and sets errno on failure. Closing the descriptor undoes it all, so nothing outlives
 * the profiler. */
static inline int perf_open(struct perf_event_attr attributes, int tid, int cpu)
{
    attributes.size = sizeof(attributes);
    return (int)syscall(SYS_perf_event_open, &attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}
