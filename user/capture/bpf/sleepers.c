#include "capture/bpf/sleepers.h"

#include "base/containers.h"
#include "capture/thread_reader.h"
#include "os/clock.h"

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
    if (thread_read_still(&reader, thread, &snapshot)) {
        seen.state = snapshot.state;
        seen.gil = snapshot.gil;
        seen.stack = snapshot_thread_stack(&snapshot, tables);
        seen.truncated = arrlen(snapshot.frames) > WALK_MAX_FRAMES;
    }
    timeline_observe(subject->timeline, thread->tid,
                     snapshot.still_ns ? snapshot.still_ns : clock_monotonic_ns(), seen);
    snapshot_thread_clear(&snapshot);
}

void sleepers_observe_all(struct subject *subject)
{
    AUTO(located_threads)
    struct located_thread *threads = threads_locate(subject->process, &subject->runtime);
    for (ptrdiff_t i = 0; i < arrlen(threads); i++) {
        if (!threads[i].tid)
            continue;
        subject_add_thread(subject, (uint32_t)threads[i].tid, threads[i].ident,
                           clock_monotonic_ns());
        observe(subject, &threads[i]);
    }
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
