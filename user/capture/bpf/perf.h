#pragma once

#include <linux/perf_event.h>

/* Opens a perf event that runs a BPF program, and leaves it disabled. Returns -1 and sets errno on
 * failure. Closing the descriptor undoes it all, so nothing outlives the profiler. */
int perf_open_with_program(struct perf_event_attr attributes, int tid, int cpu, int program_fd);
