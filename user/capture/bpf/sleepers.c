#include "capture/bpf/sleepers.h"

#include "base/containers.h"
#include "capture/bpf/steps.h"
#include "capture/thread_reader.h"
#include "os/clock.h"

/* Of its states, the one that has run the most callbacks. */
static struct py_step read_step(const struct subject *subject, const struct located_thread *thread)
{
    struct py_step most = {0}, step = {0};
    for (ptrdiff_t i = 0; subject->loops && i < arrlen(thread->states); i++) {
        step_read_whole(process_memory(subject->process), &subject->runtime.layout,
                        loops_task_places(subject->loops), thread->states[i], &step);
        most = step.count > most.count ? step : most;
    }
    return most;
}

static void observe(struct subject *subject, const struct located_thread *thread)
{
    struct tables *tables = definitions_tables(subject->stream->definitions);
    struct thread_reader reader = {.process = subject->process,
                                   .runtime = &subject->runtime,
                                   .tables = tables,
                                   .unwinder =
                                       subject->unwinder.modules ? &subject->unwinder : NULL,
                                   .module_sink = subject->stream->sink,
                                   .packages = &subject->packages};
    struct snapshot_thread snapshot = {0};
    struct sample_event seen = {.state = STATE_RUNNING};
    struct py_step step = read_step(subject, thread);
    if (thread_read_still(&reader, thread, &snapshot)) {
        seen.state = snapshot.state;
        seen.gil = snapshot.gil;
        seen.stack = snapshot_thread_stack(&snapshot, tables);
        seen.truncated = arrlen(snapshot.frames) > WALK_MAX_FRAMES;
        seen.thread = subject_thread(subject, (uint32_t)thread->tid)->id;
        if (step.count && step.count == read_step(subject, thread).count)
            seen = loops_observe(subject->loops, snapshot.still_ns, seen, &step);
    }
    if (subject->timeline)
        timeline_observe(subject->timeline, thread->tid,
                         snapshot.still_ns ? snapshot.still_ns : clock_monotonic_ns(), seen);
    snapshot_thread_clear(&snapshot);
}

/* Threads that are new to us count from `newcomers_ns`, or from the start if that is 0. */
static void observe_all(struct subject *subject, uint64_t newcomers_ns)
{
    AUTO(located_threads)
    struct located_thread *threads = threads_locate(subject->process, &subject->runtime);
    for (ptrdiff_t i = 0; i < arrlen(threads); i++) {
        uint32_t tid = (uint32_t)threads[i].tid;
        if (!tid || (!subject->timeline && !read_step(subject, &threads[i]).count))
            continue;
        if (subject->timeline && !subject_thread(subject, tid))
            timeline_lose_track(subject->timeline, (int)tid, newcomers_ns);
        subject_add_thread(subject, tid, threads[i].ident, clock_monotonic_ns());
        observe(subject, &threads[i]);
    }
}

void sleepers_observe_all(struct subject *subject)
{
    if (subject->loops)
        steps_discover(subject, clock_monotonic_ns());
    observe_all(subject, 0);
}

void sleepers_recover(struct subject *subject)
{
    const uint64_t *last_lost_ns = subject->stream->programs->controls->last_lost_ns;
    for (ptrdiff_t i = hmlen(subject->threads) - 1; i >= 0; i--) {
        uint32_t tid = subject->threads[i].key;
        uint64_t lost_ns = __atomic_load_n(&last_lost_ns[tid % LOST_SLOTS], __ATOMIC_RELAXED);
        if (timeline_lose_track(subject->timeline, (int)tid, lost_ns) &&
            !process_has_thread(subject->process, (int)tid))
            subject_end_thread(subject, tid, lost_ns);
    }
    observe_all(subject, clock_monotonic_ns());
}

void sleepers_observe_unsure(struct subject *subject, uint64_t time_ns)
{
    bool any = false;
    for (ptrdiff_t i = 0; i < hmlen(subject->threads) && !any; i++)
        any = timeline_needs_observing(subject->timeline, (int)subject->threads[i].key, time_ns);
    if (!any)
        return;
    AUTO(located_threads)
    struct located_thread *threads = threads_locate(subject->process, &subject->runtime);
    for (ptrdiff_t i = 0; i < arrlen(threads); i++)
        if (subject_thread(subject, (uint32_t)threads[i].tid) &&
            timeline_needs_observing(subject->timeline, threads[i].tid, time_ns))
            observe(subject, &threads[i]);
}
