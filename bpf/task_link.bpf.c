/* --requests: names the task that a thread runs, or that waits for its job in a thread pool. */

#include "bpf/task_link.h"

#include "bpf/followed.h"
#include "bpf/loop.h"
#include "bpf/task_view.h"

#ifndef WITHOUT_EXTRAS

enum {
    EARLY_JOBS = 32,
    LONGEST_HANDOVER_NS = 200000000,
};

/* Jobs that began before any task came to wait for them, by tid modulo the size. */
static struct early_job {
    uint32_t exec_id; /* 0 for none */
    uint32_t tid;
    remote_addr waiter;
    uint64_t time_ns;
} early_jobs[EARLY_JOBS];

static inline struct task_ref task_that_awaits(struct scratch *scratch, const struct layout *layout,
                                               remote_addr waiter)
{
    remote_addr awaiter = find_awaiter(scratch, layout, waiter);
    return awaiter && view_task(scratch, layout, awaiter) ? scratch->census.view.ref
                                                          : (struct task_ref){};
}

__noinline int note_running_task(struct scratch *scratch, const struct layout *layout,
                                 struct thread_ctx *ctx)
{
    if (!BIND(scratch) || !BIND(layout) || !BIND(ctx))
        return 0;
    struct request_record *record = &scratch->request.record;
    /* Not every stack comes with a census. */
    bool is_fresh = ctx->census.has_tasks &&
                    ctx->census.callback_count ==
                        callback_count(CURRENT_MEMORY, layout, scratch->thread.address);
    record->task = is_fresh ? ctx->census.running : (struct task_ref){};
    record->are_tasks_current = is_fresh && ctx->census.is_current;
    /* Old releases of greenlet leave the count alone. */
    bool is_in_step = record->task.address && !ctx->census.greenlets;
    ctx->request.callback = is_in_step ? ctx->census.callback_count : 0;
    set_request_owner(scratch, record->task);
    return 0;
}

__noinline uint64_t known_scope(struct scratch *scratch)
{
    struct loop_tasks *tasks = BIND(scratch) ? find_loop_tasks(scratch) : NULL;
    if (!scratch || !tasks)
        return 0;
    int index = find_occupied(tasks, scratch->request.record.task.address);
    return index < 0 ? 0 : followed_at(tasks, index)->scope;
}

/* Stops past the last entry, or at one whose end could not be sent. */
static inline bool same_scope_step(uint32_t index, struct scratch *scratch,
                                   const struct layout *layout, struct loop_tasks *tasks)
{
    if (index >= tasks->count)
        return true;
    const struct followed_task *task = followed_at(tasks, index);
    if (task->scope != scratch->request.record.request.identity || task->is_vacant ||
        (view_task(scratch, layout, task->ref.address) &&
         scratch->census.view.ref.serial == task->ref.serial))
        return false;
    end_followed(scratch, tasks, index, CENSUS_ENDED);
    return WRAP(!task->is_vacant, 2);
}
DEFINE_LOOP(same_scope_step, MAX_FOLLOWED + 1, struct scratch *, const struct layout *,
            struct loop_tasks *)

/* A new request's scope often lies where that of the last one did. Unless user space has heard that
 * the last one ended, it cannot tell the running task from a child of that request. */
static inline void claim_scope(struct scratch *scratch, const struct layout *layout,
                               struct thread_ctx *ctx)
{
    struct request_record *record = &scratch->request.record;
    struct loop_tasks *tasks = find_loop_tasks(scratch);
    if (!tasks || ctx->census.is_under_way || ctx->census.greenlets)
        return;
    ctx->census.is_under_way = true;
    int index = find_followed(tasks, record->task.address);
    if (index >= 0) {
        struct followed_task *task = followed_at(tasks, index);
        set_followed_scope(task, record->request.identity);
        bool is_settled = record->are_tasks_current || task->has_claimed_scope;
        if (!is_settled && load_places(scratch)) {
            scratch->census.since_ns = ctx->census.unseen_since_ns ?: scratch->now.time_ns;
            uint32_t steps = LOOP(same_scope_step, MAX_FOLLOWED + 1, scratch, layout, tasks);
            is_settled = steps > tasks->count;
        }
        record->are_tasks_current = task->has_claimed_scope = is_settled;
    }
    ctx->census.is_under_way = false;
}

/* The count of callbacks, if the thread's job runs in a context of its own, as those of asgiref,
 * anyio and to_thread() do; else 0. From 3.14 a whole thread runs in one too. */
static inline uint64_t job_callback(struct scratch *scratch, const struct runtime *runtime)
{
    const struct layout *layout = &runtime->layout;
    struct task_search *search = &scratch->callback.search;
    struct py_callback *callback = &scratch->callback.record.callback;
    if (!callback_read(CURRENT_MEMORY, layout, scratch->thread.address, search, callback))
        return 0;
    return (runtime->version.minor >= 14 ? search->contexts[1] : search->contexts[0])
               ? callback->count
               : 0;
}

__noinline int link_request(struct scratch *scratch, const struct runtime *runtime,
                            struct thread_ctx *ctx)
{
    if (!BIND(scratch) || !BIND(runtime) || !BIND(ctx))
        return 0;
    struct request_record *record = &scratch->request.record;
    struct py_request *request = &record->request;
    if (request->greenlets) {
        struct loop_tasks *tasks = ctx->census.has_tasks ? find_loop_tasks(scratch) : NULL;
        record->may_be_older = !tasks || !tasks->has_listed || tasks->is_crowded;
        ctx->census.greenlets = request->greenlets;
        touch_followed(tasks, request->greenlet_frame);
    }
    struct early_job *job = &early_jobs[WRAP(scratch->now.tid, EARLY_JOBS)];
    if (job->tid == scratch->now.tid)
        job->exec_id = 0;
    if (record->task.address && request->kind == REQUEST_ASGI) {
        claim_scope(scratch, &runtime->layout, ctx);
        return 0;
    }
    if (!request->waiter || record->task.address || !load_places(scratch) ||
        !scratch->census.places.task_coro)
        return 0;
    /* An ASGI application may mount a WSGI one. Elsewhere the pool is the WSGI server's own. */
    if (request->kind == REQUEST_WSGI && !scratch->census.places.has_served)
        return 0;
    request->kind = request->kind == REQUEST_WSGI ? REQUEST_HANDED : request->kind;
    record->task = task_that_awaits(scratch, &runtime->layout, request->waiter);
    if (record->task.address)
        ctx->request.callback = job_callback(scratch, runtime);
    else
        *job = (struct early_job){scratch->now.exec_id, scratch->now.tid, request->waiter,
                                  scratch->now.time_ns};
    return 0;
}

static inline bool job_step(uint32_t index, struct scratch *scratch, const struct layout *layout)
{
    struct early_job *job = &early_jobs[WRAP(index, EARLY_JOBS)];
    if (job->exec_id != scratch->now.exec_id)
        return false;
    struct job_record *record = &scratch->census.job;
    record->head = scratch->now;
    record->head.type = RECORD_JOB;
    record->head.tid = job->tid;
    record->waiter = job->waiter;
    record->task = task_that_awaits(scratch, layout, record->waiter);
    if (record->task.address)
        send(record, sizeof(*record), false);
    if (record->task.address || scratch->now.time_ns > job->time_ns + LONGEST_HANDOVER_NS)
        job->exec_id = 0;
    return false;
}
DEFINE_LOOP(job_step, EARLY_JOBS, struct scratch *, const struct layout *)

__noinline int link_early_jobs(struct scratch *scratch, const struct runtime *runtime)
{
    if (BIND(scratch) && BIND(runtime))
        LOOP(job_step, EARLY_JOBS, scratch, &runtime->layout);
    return 0;
}

#endif
