/* Loads the BPF programs. They are part of this binary; nothing is compiled at run time. */
#pragma once

#include "bpf/abi.h"
#include "capture/capture.h"

enum {
    MANY_TARGETS = 16384,
    MANY_RUNTIMES = 4096,
    CODE_RANGES = 1 << 16,
};

struct programs {
    struct controls *controls;
    int perf_event_fd; /* for timers and breakpoints alike */
    int ring_fd;
    int targets_fd;
    int runtimes_fd;
    int ignored_fd;
    int task_places_fd;
    int census_places_fd;
    int code_maps_fd;
    int code_ranges_fd;
    int unwind_rows_fd;
    int unwind_rules_fd;
    int *page_fault_fds; /* stb_ds array of perf events */
    struct sampler *skeleton;
};

/* Also attaches the programs that follow exec and exit. They do nothing until there is a target. */
struct error *programs_load(const struct capture_options *options, struct programs **out);

/* For --requests. Call it before there is a target. */
struct error *programs_set_rules(struct programs *programs, const struct rules *rules);

/* Attaches the programs that wall mode and --async-aware need, if they were loaded. */
struct error *programs_follow_scheduler(struct programs *programs);

/* In memory mode, starts the records of changes in resident memory. */
struct error *programs_follow_memory(struct programs *programs);

/* With --requests, starts the records of sends on sockets. */
struct error *programs_follow_sends(struct programs *programs);

/* Whether `pid` still has that exec id. What was read through a pid is valid only if this returns
 * true afterwards. */
bool programs_has_exec_id(const struct programs *programs, uint32_t pid, uint32_t exec_id);

/* Removes a process that has ended from the maps, as on_exit() does. */
void programs_forget(struct programs *programs, uint32_t pid);

/* Does so for every target that is gone. Where on_exit() and its backup were both skipped, the
 * entry would keep a tree from ending, and pass to the next process with that pid. */
void programs_forget_dead(struct programs *programs);

/* Makes the programs ignore every target from now on. */
void programs_stop(struct programs *programs);

void programs_free(struct programs *programs);
DEFINE_AUTO(programs)
