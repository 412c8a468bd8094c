/* --requests: tells user space of the tasks and greenlets that a census has queued. */

#include "bpf/bind.h"
#include "bpf/census.h"
#include "bpf/followed.h"
#include "bpf/request.h"
#include "bpf/task_view.h"

#ifndef WITHOUT_EXTRAS

enum {
    MAX_ANCESTORS = 8,
};

/* Follows the viewed task from now on, and reports on it. `parent` is an index in the table, or -1.
 * The record has a stack and a request only for CENSUS_SUSPENDED. Returns whether it was sent. */
__noinline int follow_task(struct scratch *scratch, struct loop_tasks *tasks, int parent,
                           int finding)
{
    if (!BIND(scratch) || !BIND(tasks))
        return 0;
    struct census_scratch *census = &scratch->census;
    const struct task_view *view = &census->view;
    struct task_record *record = &census->record;
    record->parent = parent < 0 ? (struct task_ref){} : followed_at(tasks, parent)->ref;
    int index = find_followed(tasks, view->ref.address);
    bool could_be_missed = index < 0 && tasks->is_crowded;
    if (index < 0)
        index = add_followed(scratch, tasks, view->ref.address);
    struct followed_task *task = followed_at(tasks, index);
    if (task->ref.serial != view->ref.serial)
        end_followed(scratch, tasks, index, CENSUS_ENDED);

    bool is_new = view->ref.serial >= census->places.oldest_serial &&
                  view->ref.serial < SERIAL_IS_HASH && !view->is_greenlet;
    record->head = scratch->now;
    record->head.type = RECORD_TASK;
    record->unseen_since_ns = census->since_ns;
    record->task = view->ref;
    record->finding = finding;
    record->are_tasks_current = census->is_whole;
    record->may_be_older = could_be_missed || (!tasks->has_listed && !is_new);
    uint64_t size_bytes = offsetof(struct task_record, request);
    size_bytes += finding == CENSUS_SUSPENDED ? request_size_bytes(&record->request) : 0;
    barrier_var(size_bytes);
    bool is_sent = size_bytes <= sizeof(*record) && send(record, size_bytes, false);

    if (task->is_vacant || task->position != view->position)
        task->moved_ns = scratch->now.time_ns;
    if (task->is_vacant)
        set_followed_scope(task, 0);
    if (finding == CENSUS_SUSPENDED && record->request.kind == REQUEST_ASGI)
        set_followed_scope(task, record->request.identity);
    task->ref = view->ref;
    task->parent = record->parent.address;
    task->greenlet_frame = view->is_greenlet ? record->request.greenlet_frame : 0;
    task->position = is_sent && finding == CENSUS_SUSPENDED ? view->position : 0;
    task->walked_ns = scratch->now.time_ns;
    task->is_vacant = false;
    *verdict_of(tasks, view->ref.address) = followed_verdict(view->ref.address);
    return is_sent;
}

/* A task that is followed is in the queue to be walked, unless it is there only as an ancestor. */
static inline bool needs_walk(struct loop_tasks *tasks, int index, const struct queued_task *item,
                              const struct task_view *view)
{
    if (index < 0)
        return *verdict_of(tasks, item->address) != view->verdict;
    return !item->climbed || followed_at(tasks, index)->position != view->position;
}

__noinline int next_task(struct scratch *scratch, const struct runtime *runtime,
                         struct thread_ctx *ctx)
{
    struct loop_tasks *tasks = BIND(scratch) ? find_loop_tasks(scratch) : NULL;
    if (!scratch || !BIND(runtime) || !BIND(ctx) || !tasks || !scratch->census.queued)
        return false;
    scratch->census.parked.subject = SUBJECT_NONE;
    const struct layout *layout = &runtime->layout;
    struct census_scratch *census = &scratch->census;
    const struct task_view *view = &census->view;
    struct queued_task *item = &census->queue[WRAP(--census->queued, CENSUS_QUEUE)];
    int index = find_occupied(tasks, item->address);
    if ((index >= 0 && followed_at(tasks, index)->walked_ns == scratch->now.time_ns) ||
        !view_task(scratch, layout, item->address))
        return true;
    bool is_running =
        view->is_greenlet ? !view->start : item->address == ctx->census.running.address;
    if (!is_running && !needs_walk(tasks, index, item, view))
        return true;

    if (!view->is_greenlet && !item->parent && item->climbed < MAX_ANCESTORS) {
        item->parent = find_awaiter(scratch, layout, item->address);
        if (!item->parent && census->awaiter.group)
            item->parent = read_group_owner(scratch, layout, census->awaiter.group);
        /* The parent goes first, and the task then comes up again. */
        if (item->parent) {
            census->queued++;
            queue_task(census, (struct queued_task){item->parent, .climbed = item->climbed + 1});
            return true;
        }
    }
    census->index = find_occupied(tasks, item->parent);
    if (!is_running) {
        if (find_parked_frames(scratch, layout))
            census->parked.subject = SUBJECT_PARKED;
        return true;
    }
    /* Only its stack will show whether it serves a request. */
    tasks->loop = view->loop;
    ctx->census.running = view->ref;
    follow_task(scratch, tasks, (int)census->index, CENSUS_RUNNING);
    return true;
}

__noinline int report_parked(struct scratch *scratch, const struct runtime *runtime, int outcome)
{
    if (!BIND(scratch) || !BIND(runtime))
        return 0;
    struct census_scratch *census = &scratch->census;
    const struct task_view *view = &census->view;
    const struct py_request *request = &scratch->request.record.request;
    census->parked.subject = SUBJECT_THREAD;
    if (outcome != STACK_TAKEN && outcome != LOSS_NO_PYTHON_FRAMES)
        return 0;
    struct loop_tasks *tasks = find_loop_tasks(scratch);
    set_request_owner(scratch, view->ref);
    if (!tasks || !read_request(scratch, &runtime->layout, view->context))
        return 0;

    int parent = (int)census->index;
    if (parent < 0 && !request_has(request, REQUEST_METHOD)) {
        int index = find_followed(tasks, view->ref.address);
        if (index >= 0)
            end_followed(scratch, tasks, index, CENSUS_ENDED);
        *verdict_of(tasks, view->ref.address) = view->verdict;
        return 0;
    }
    if (parent < 0 && !(tasks->has_served && census->places.has_served))
        note_served(scratch, tasks);
    census->record.stack = outcome == STACK_TAKEN ? scratch->stack.id : STACK_UNKNOWN;
    uint64_t size_bytes = request_size_bytes(request);
    barrier_var(size_bytes);
    if (size_bytes <= sizeof(*request))
        bpf_probe_read_kernel(&census->record.request, size_bytes, request);
    if (follow_task(scratch, tasks, parent, CENSUS_SUSPENDED))
        note_route(scratch, census->is_whole && request->kind == REQUEST_ASGI);
    return 0;
}

#endif
