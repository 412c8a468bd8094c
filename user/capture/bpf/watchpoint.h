/* Runs a BPF program whenever a process writes to one int. The target's code is not touched. */
#pragma once

#include "os/process.h"

struct watchpoint;

/* Covers its present threads and those that they start, until it execs. Returns NULL where there is
 * no debug register to be had. */
struct watchpoint *watchpoint_open(const struct process *process, remote_addr address,
                                   int program_fd);

void watchpoint_free(struct watchpoint *watchpoint);
