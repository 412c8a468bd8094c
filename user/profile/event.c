#include "profile/event.h"

const char *const mode_names[MODE_COUNT] = {
    [MODE_CPU] = "cpu",
    [MODE_GIL] = "gil",
};

const char *const state_names[STATE_COUNT] = {
    [STATE_RUNNING] = "running",     [STATE_RUNNABLE] = "runnable", [STATE_GIL_WAIT] = "gil_wait",
    [STATE_LOCK_WAIT] = "lock_wait", [STATE_IO_WAIT] = "io_wait",   [STATE_SLEEP] = "sleep",
    [STATE_WAITING] = "waiting",
};

const char *const place_names[IN_COUNT] = {
    [IN_INTERPRETER] = "interpreter",
    [IN_NATIVE] = "native",
    [IN_KERNEL] = "kernel",
};

const struct loss_description loss_descriptions[LOSS_COUNT] = {
    [LOSS_BUFFER_FULL] = {"buffer_full", "buffer full",
                          "The profiler fell behind: lower --rate, or give it more CPU.",
                          LOSS_IS_FAULT},
    [LOSS_NO_INTERPRETER] = {"interpreter_not_found", "interpreter not yet found",
                             "The process had not loaded CPython yet: profile for longer.",
                             LOSS_IS_NOT_PYTHON},
    [LOSS_NO_PYTHON_FRAMES] = {"no_python_frames", "no Python frames",
                               "That time went to the interpreter's start-up or shutdown, or to "
                               "threads of C libraries: a native profiler such as perf shows it.",
                               LOSS_IS_NOT_PYTHON},
    [LOSS_BETWEEN_FRAMES] = {"between_frames", "between frames",
                             "These ticks landed halfway through a call or a return. They are "
                             "spread over all calls, and do not occur from CPython 3.13 on.",
                             LOSS_IS_FAULT},
    [LOSS_UNREADABLE] =
        {"memory_unreadable", "memory unreadable",
         "Pages of the target were swapped out or being moved: give it more memory.",
         LOSS_IS_FAULT},
    [LOSS_SKIPPED_BY_KERNEL] = {"skipped_by_kernel", "skipped by the kernel",
                                "The timer was throttled or late, or another BPF program was "
                                "running: lower --rate.",
                                LOSS_IS_FAULT},
    [LOSS_TOO_COSTLY] = {"too_costly", "too costly",
                         "Walking stacks this deep took over half of the time: lower --rate.",
                         LOSS_IS_FAULT},
    [LOSS_NO_THREAD_STORAGE] = {"no_thread_storage", "no kernel memory",
                                "The kernel had no memory for a thread's record: free some.",
                                LOSS_IS_FAULT},
    [LOSS_WITHOUT_GIL] = {"without_gil", "without the GIL", "Use --mode cpu to see them.",
                          LOSS_IS_FILTER},
    [LOSS_EXCLUDED_GC] = {"excluded_gc", "in GC", "Drop --exclude-gc to see them.", LOSS_IS_FILTER},
};

size_t event_stacks(struct event *event, stack_id *stacks[EVENT_MAX_STACKS])
{
    switch (event->type) {
    case EVENT_SAMPLE:
        stacks[0] = &event->sample.stack;
        return 1;
    case EVENT_GC:
        stacks[0] = &event->gc.pause.stack;
        return 1;
    case EVENT_GIL_WAIT:
        stacks[0] = &event->gil_wait.wait.stack;
        stacks[1] = &event->gil_wait.holder_stack;
        return 2;
    case EVENT_STALL:
        stacks[0] = &event->stall.stall.stack;
        return 1;
    case EVENT_TASK:
        stacks[0] = &event->task.stack;
        return 1;
    default:
        return 0;
    }
}
