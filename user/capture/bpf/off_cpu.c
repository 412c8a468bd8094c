#include "capture/bpf/off_cpu.h"

#include "base/containers.h"
#include "capture/bpf/callbacks.h"
#include "capture/name_reader.h"
#include "capture/thread_reader.h"
#include "os/clock.h"
#include "os/linux/proc.h"

enum {
    BATCH_THREADS = 64, /* that share what is read of their code, over a few milliseconds */
};

/* Of the thread's states, the one that has run the most callbacks. */
static struct py_callback read_callback(const struct bpf_target *target,
                                        const struct located_thread *thread)
{
    struct py_callback most = {0}, callback = {0};
    for (ptrdiff_t i = 0; target->loops && i < arrlen(thread->states); i++) {
        callback_read_whole(process_memory(target->process), &target->runtime.layout,
                            loops_task_places(target->loops), thread->states[i], &callback);
        most = callback.count > most.count ? callback : most;
    }
    return most;
}

static struct request_scanner *scanner_for(const struct bpf_target *target)
{
    return target->requests ? request_scanner_new(&target->shared->requests->frameworks.rules)
                            : NULL;
}

static labels_id labels_of(struct bpf_target *target, thread_id thread, uint64_t time_ns,
                           struct py_request *read)
{
    struct request_observation seen = {.thread = thread, .time_ns = time_ns, .is_ahead = true};
    seen.task.address = target->loops ? loops_job_awaiter(target->loops, read->waiter) : 0;
    if (seen.task.address) {
        seen.process = target->id;
        read->kind = read->kind == REQUEST_WSGI ? REQUEST_HANDED : read->kind;
    }
    return request_tracker_see(target->requests, seen, read);
}

/* Which lock it is takes another read, which most sleepers can be spared. */
static void observe_lock(struct bpf_target *target, int tid, uint64_t time_ns,
                         const struct sample_event *seen)
{
    struct awaited_lock lock = {0};
    if (seen->state == STATE_LOCK_WAIT && lock_blame_may_contend(target->lock_blame, seen->stack))
        lock = lock_search_awaited(target, tid, NULL);
    lock_blame_observe(target->lock_blame, time_ns, seen, lock);
}

/* `before` and `code` are as for thread_read_since(), or else NULL. */
static void observe(struct bpf_target *target, struct request_scanner *scanner,
                    const struct located_thread *thread, const struct thread_status *before,
                    struct stack_code *code)
{
    struct py_request request;
    struct tables *tables = definitions_tables(target->shared->definitions);
    struct thread_reader reader = {.process = target->process,
                                   .runtime = &target->runtime,
                                   .tables = tables,
                                   .peers = target->accounting ? target->peers : NULL,
                                   .unwinder = target->unwinder.modules ? &target->unwinder : NULL,
                                   .module_sink = target->shared->sink,
                                   .packages = &target->packages,
                                   .scanner = scanner,
                                   .request = &request};
    struct snapshot_thread snapshot = {0};
    struct sample_event seen = {.state = STATE_RUNNING};
    struct py_callback callback = read_callback(target, thread);
    if ((before && thread_read_since(&reader, thread, before, code, &snapshot)) ||
        thread_read_still(&reader, thread, &snapshot)) {
        seen.state = snapshot.state;
        seen.gil = snapshot.gil;
        seen.stack = snapshot_thread_stack(&snapshot, tables);
        seen.truncated = arrlen(snapshot.frames) > WALK_MAX_FRAMES;
        seen.labels = labels_set(tables, seen.labels, LABEL_PEER, snapshot.wait.peer);
        seen.thread = bpf_target_thread(target, (uint32_t)thread->tid)->id;
        if (scanner)
            seen.labels = labels_merge(tables, seen.labels,
                                       labels_of(target, seen.thread, snapshot.still_ns, &request));
        if (callback.count && callback.count == read_callback(target, thread).count)
            seen = loops_observe(target->loops, snapshot.still_ns, seen, &callback);
        if (target->lock_blame)
            observe_lock(target, thread->tid, clock_monotonic_ns(), &seen);
    }
    if (target->accounting)
        wall_accounting_observe(target->accounting, thread->tid,
                                snapshot.still_ns ? snapshot.still_ns : clock_monotonic_ns(), seen);
    snapshot_thread_clear(&snapshot);
}

static bool is_of_interest(const struct bpf_target *target, const struct located_thread *thread)
{
    return thread->tid &&
           (target->accounting || target->requests || read_callback(target, thread).count);
}

static bool has_new_thread(struct bpf_target *target, const struct located_thread *threads,
                           size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!bpf_target_thread(target, (uint32_t)threads[i].tid))
            return true;
    return false;
}

static void observe_batch(struct bpf_target *target, struct page_cache *pages,
                          const struct located_thread *threads, size_t count,
                          uint64_t new_threads_ns)
{
    AUTO(strings) char **names = NULL;
    if (has_new_thread(target, threads, count))
        names = names_read(target->process, &target->runtime, &target->thread_names, pages, threads,
                           count);
    struct thread_status before[BATCH_THREADS] = {0};
    for (size_t i = 0; i < count; i++)
        if (!thread_status_read_asleep(target->process, threads[i].tid, &before[i]) && names)
            free(TAKE(names[i]));
    if (names && process_has_exited(target->process))
        strings_cleanup(&names);

    AUTO(request_scanner) struct request_scanner *scanner = scanner_for(target);
    AUTO(stack_code)
    struct stack_code code = {.memory = page_cache_begin(pages, process_memory(target->process))};
    for (size_t i = 0; i < count; i++) {
        uint32_t tid = (uint32_t)threads[i].tid;
        if (target->accounting && !bpf_target_thread(target, tid))
            wall_accounting_lose_track(target->accounting, (int)tid, new_threads_ns);
        bpf_target_add_named_thread(target, tid, threads[i].ident, clock_monotonic_ns(),
                                    names ? names[i] : NULL);
        observe(target, scanner, &threads[i], &before[i], &code);
    }
}

/* Threads that are new to us count from `new_threads_ns`, or from the start if that is 0. */
static void observe_all(struct bpf_target *target, uint64_t new_threads_ns)
{
    AUTO(located_threads)
    struct located_thread *threads = threads_locate(target->process, &target->runtime);
    AUTO(array) struct located_thread *chosen = NULL; /* they borrow their states */
    for (ptrdiff_t i = 0; i < arrlen(threads); i++)
        if (is_of_interest(target, &threads[i]))
            arrput(chosen, threads[i]);
    struct page_cache *pages = page_cache_new();
    for (size_t i = 0; i < arrlenu(chosen); i += BATCH_THREADS)
        observe_batch(target, pages, chosen + i, MIN(arrlenu(chosen) - i, BATCH_THREADS),
                      new_threads_ns);
    page_cache_free(pages);
}

void off_cpu_observe_all(struct bpf_target *target)
{
    if (target->loops)
        callbacks_discover(target, clock_monotonic_ns());
    observe_all(target, 0);
}

void off_cpu_recover(struct bpf_target *target)
{
    const uint64_t *last_lost_ns = target->shared->programs->controls->last_lost_ns;
    for (ptrdiff_t i = hmlen(target->threads) - 1; i >= 0; i--) {
        uint32_t tid = target->threads[i].key;
        uint64_t lost_ns = __atomic_load_n(&last_lost_ns[tid % LOST_SLOTS], __ATOMIC_RELAXED);
        if (bpf_target_lose_track(target, tid, lost_ns) &&
            !process_has_thread(target->process, (int)tid))
            bpf_target_end_thread(target, tid, lost_ns);
    }
    observe_all(target, clock_monotonic_ns());
}

void off_cpu_observe_unsure(struct bpf_target *target, uint64_t time_ns)
{
    bool any = false;
    for (ptrdiff_t i = 0; i < hmlen(target->threads) && !any; i++)
        any = wall_accounting_needs_observing(target->accounting, (int)target->threads[i].key,
                                              time_ns);
    if (!any)
        return;
    AUTO(located_threads)
    struct located_thread *threads = threads_locate(target->process, &target->runtime);
    AUTO(request_scanner) struct request_scanner *scanner = scanner_for(target);
    for (ptrdiff_t i = 0; i < arrlen(threads); i++)
        if (bpf_target_thread(target, (uint32_t)threads[i].tid) &&
            wall_accounting_needs_observing(target->accounting, threads[i].tid, time_ns))
            observe(target, scanner, &threads[i], NULL, NULL);
}
