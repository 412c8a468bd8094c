/* Keeps a watchpoint on a process's GC flag for as long as that is cheap.
 *
 * The kernel loads and clears a debug register at each context switch of a watched thread, which in
 * a virtual machine takes about 2 µs. A process that switches very often is better off with pauses
 * that are inferred from samples. */
#pragma once

#include "capture/bpf/programs.h"
#include "os/process.h"

/* Zero it to start. */
struct gc_watch {
    struct watchpoint *watchpoint;
    remote_addr flag;
    bool is_resting;
    uint64_t checked_ns;
    uint64_t switches;
    uint64_t busy_ns; /* when it last switched too often */
};

/* Does nothing if that is the flag already. */
void gc_watch_aim(struct gc_watch *watch, const struct programs *programs,
                  const struct process *process, remote_addr flag);

/* Call it now and then while the process runs. */
void gc_watch_review(struct gc_watch *watch, const struct programs *programs,
                     const struct process *process, uint64_t now_ns);

void gc_watch_clear(struct gc_watch *watch);
