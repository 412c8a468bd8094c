#include "profile/event.h"

#include "base/containers.h"

#define PROCESS_TEXTS(p)                                                                           \
    {                                                                                              \
        &(p).command, &(p).python, &(p).cgroup, &(p).container, &(p).pod                           \
    }

const char *const mode_names[MODE_COUNT] = {
    [MODE_CPU] = "cpu",       [MODE_GIL] = "gil",
    [MODE_WALL] = "wall",     [MODE_EXCEPTION] = "exception",
    [MODE_MEMORY] = "memory",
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
    [IN_UNKNOWN] = "unknown",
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

size_t event_threads(struct event *event, thread_id *threads[EVENT_MAX_THREADS])
{
    switch (event->type) {
    case EVENT_THREAD:
        threads[0] = &event->thread.id;
        return 1;
    case EVENT_EXIT:
        threads[0] = &event->exit.thread;
        return 1;
    case EVENT_SAMPLE:
        threads[0] = &event->sample.thread;
        return 1;
    case EVENT_GC:
        threads[0] = &event->gc.pause.thread;
        return 1;
    case EVENT_GIL_WAIT:
        threads[0] = &event->gil_wait.wait.thread;
        threads[1] = &event->gil_wait.holder;
        return 2;
    case EVENT_STALL:
        threads[0] = &event->stall.stall.thread;
        return 1;
    default:
        return 0;
    }
}

process_id *event_process(struct event *event)
{
    switch (event->type) {
    case EVENT_PROCESS:
        return &event->process.id;
    case EVENT_THREAD:
        return &event->thread.process;
    case EVENT_EXIT:
        return &event->exit.process;
    case EVENT_TASK:
        return &event->task.process;
    default:
        return NULL;
    }
}

thread_id *event_thread(struct event *event)
{
    switch (event->type) {
    case EVENT_SAMPLE:
        return &event->sample.thread;
    case EVENT_GC:
        return &event->gc.pause.thread;
    case EVENT_GIL_WAIT:
        return &event->gil_wait.wait.thread;
    case EVENT_STALL:
        return &event->stall.stall.thread;
    default:
        return NULL;
    }
}

struct process_event process_event_copy(const struct process_event *process)
{
    struct process_event copy = *process;
    const char **texts[] = PROCESS_TEXTS(copy);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = xstrdup(*texts[i]);
    return copy;
}

void process_event_release(struct process_event *process)
{
    const char **texts[] = PROCESS_TEXTS(*process);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free((char *)*texts[i]);
}
