/* --requests: reads a request's labels along with the stack, so that the two cannot disagree. */

#include "bpf/request.h"

#include "bpf/loop.h"
#include "bpf/ring.h"
#include "bpf/task_link.h"
#include "bpf/thread_ctx.h"

#ifndef WITHOUT_EXTRAS

enum {
    ROUTE_SLOTS = 1024,
    ROUTE_EXPIRY_SHIFT = 26, /* 67 ms, in case user space has not taken the request up */
};

/* A cache, by owner, of the requests whose whole route user space has. It heeds no later route for
 * such a request, and the route is most of what there is to read. */
static uint64_t routed_requests[ROUTE_SLOTS];

static inline uint64_t *route_slot(const struct scratch *scratch)
{
    return &routed_requests[WRAP(scratch->request.owner, ROUTE_SLOTS)];
}

static inline uint64_t route_key(const struct scratch *scratch)
{
    const struct py_request *request = &scratch->request.record.request;
    uint64_t key = hash_mix(scratch->request.owner, scratch->now.time_ns >> ROUTE_EXPIRY_SHIFT);
    return hash_mix(hash_mix(key, request->identity), request->serial);
}

__noinline int note_route(struct scratch *scratch, int is_taken_up)
{
    if (!BIND(scratch) || scratch->request.reader.skips_route)
        return 0;
    uint32_t fields = 1 << REQUEST_ROUTE | 1 << REQUEST_METHOD;
    uint32_t mounts = 1 << REQUEST_MOUNT | 1 << REQUEST_IS_MOUNTED;
    bool is_whole = (scratch->request.record.request.found & (fields | mounts)) == fields;
    *route_slot(scratch) = is_whole && is_taken_up ? route_key(scratch) : 0;
    return 0;
}

static inline bool name_step(uint32_t step, struct scratch *scratch, const struct layout *layout)
{
    names_advance(CURRENT_MEMORY, layout, scratch->code.header.address, step,
                  &scratch->request.names);
    return false;
}
DEFINE_LOOP(name_step, NAMES_STEPS, struct scratch *, const struct layout *)

static inline bool match_step(uint32_t index, struct scratch *scratch, const struct rules *rules)
{
    scratch->request.marks =
        rule_match(rules, index, &scratch->request.names.names, scratch->request.marks);
    return false;
}
DEFINE_LOOP(match_step, MAX_RULES, struct scratch *, const struct rules *)

__noinline int mark_code(struct scratch *scratch, const struct layout *layout)
{
    const struct rules *rules = find_rules();
    if (!BIND(scratch) || !BIND(layout) || !rules)
        return 0;
    scratch->request.marks = 0;
    LOOP(name_step, NAMES_STEPS, scratch, layout);
    LOOP(match_step, rules->count, scratch, rules);
    return (int)scratch->request.marks;
}

__noinline int note_frame(struct scratch *scratch, uint32_t marks)
{
    const struct rules *rules = find_rules();
    if (!BIND(scratch) || !rules)
        return 0;
    const struct py_frame *frame = &scratch->walk.frame;
    struct noted_frame noted = {frame->address, frame->code, frame->code ^ scratch->builder.stamp};
    request_note_frame(rules, &scratch->request.reader, noted, marks);
    return 0;
}

/* Global, so that the verifier goes through it once however it treats the loop. */
__noinline int advance_request(struct scratch *scratch, const struct layout *layout,
                               const struct rules *rules)
{
    return BIND(scratch) && BIND(layout) && BIND(rules) &&
           request_advance(CURRENT_MEMORY, layout, rules, &scratch->request.reader,
                           &scratch->request.record.request);
}

static inline bool request_step(uint32_t index, struct scratch *scratch,
                                const struct layout *layout, const struct rules *rules)
{
    struct request_reader *reader = &scratch->request.reader;
    if (!reader->paths_left)
        reader->skips_route = *route_slot(scratch) == route_key(scratch);
    return !advance_request(scratch, layout, rules);
}
DEFINE_LOOP(request_step, REQUEST_MAX_ADVANCES, struct scratch *, const struct layout *,
            const struct rules *)

__noinline int read_request(struct scratch *scratch, const struct layout *layout, uint64_t context)
{
    if (!BIND(scratch) || !BIND(layout))
        return false;
    if (!request_start(&scratch->request.reader, context, &scratch->request.record.request))
        return true;
    const struct rules *rules = find_rules();
    return LOOP(request_step, REQUEST_MAX_ADVANCES, scratch, layout, rules) < REQUEST_MAX_ADVANCES;
}

__noinline uint64_t read_group_owner(struct scratch *scratch, const struct layout *layout,
                                     uint64_t group)
{
    const struct rules *rules = find_rules();
    if (!BIND(scratch) || !BIND(layout) || !rules)
        return 0;
    scratch->request.owner = 0;
    request_start_group(rules, &scratch->request.reader, group, &scratch->request.record.request);
    LOOP(request_step, REQUEST_MAX_ADVANCES, scratch, layout, rules);
    return scratch->request.record.request.waiter;
}

/* The kernel now and then leaves out the switch to a thread, which then ran from its wake-up at the
 * earliest. Only wall mode sees wake-ups. The others go by the CPU time since that switch. */
static inline uint64_t missed_switch_ns(const struct thread_ctx *ctx, uint64_t now_ns)
{
    if (settings.wall)
        return ctx->woken_ns;
    struct task_struct *task = current_task();
    return now_ns -
           (KERNEL_READ(task, se.sum_exec_runtime) - KERNEL_READ(task, se.prev_sum_exec_runtime));
}

/* Sends scratch->request.record. */
static inline bool send_read(struct scratch *scratch, struct thread_ctx *ctx)
{
    struct request_record *record = &scratch->request.record;
    record->head = scratch->now;
    record->head.type = RECORD_REQUEST;
    record->unseen_since_ns =
        ctx->request.unseen_since_ns ?: missed_switch_ns(ctx, scratch->now.time_ns);
    record->thread_start_ns = KERNEL_READ(current_task(), start_time) + settings.clock_offset_ns;
    uint64_t size_bytes =
        __builtin_offsetof(struct request_record, request) + request_size_bytes(&record->request);
    barrier_var(size_bytes);
    return size_bytes <= sizeof(*record) && send(record, size_bytes, false);
}

__noinline int repeat_request(struct scratch *scratch, const struct layout *layout,
                              struct thread_ctx *ctx)
{
    const struct rules *rules = find_rules();
    if (!BIND(scratch) || !BIND(layout) || !BIND(ctx) || !rules || rules->has_user_labels)
        return false;
    struct request_record *record = &scratch->request.record;
    struct py_request *request = &record->request;
    note_running_task(scratch, layout, ctx);
    if (!record->task.address)
        return false;
    __builtin_memset(request, 0, __builtin_offsetof(struct py_request, parts));
    request->identity = known_scope(scratch);
    request->kind = REQUEST_ASGI;
    request->found = 1 << REQUEST_IDENTITY | 1 << REQUEST_METHOD;
    record->are_tasks_current = true;
    if (*route_slot(scratch) != route_key(scratch) || !send_read(scratch, ctx))
        return false;
    ctx->last_wait.site = ctx->request.lasting_flag = 0;
    ctx->request.was_empty = false;
    ctx->request.unseen_since_ns = scratch->now.time_ns;
    return true;
}

__noinline int send_request(struct scratch *scratch, const struct runtime *runtime,
                            struct thread_ctx *ctx, int outcome)
{
    if (!BIND(scratch) || !BIND(runtime) || !BIND(ctx))
        return false;
    const struct layout *layout = &runtime->layout;
    remote_addr context = 0;
    ctx->last_wait.site = ctx->request.send_key = ctx->request.lasting_flag = 0;
    if (outcome == LOSS_NO_PYTHON_FRAMES || !scratch->thread.address)
        request_begin_walk(&scratch->request.reader);
    else if (outcome != STACK_TAKEN || scratch->truncated)
        return false;
    else if (layout_has(layout->thread_context))
        context = memory_pointer(CURRENT_MEMORY, scratch->thread.address + layout->thread_context);
    note_running_task(scratch, layout, ctx);
    if (!read_request(scratch, layout, context))
        return false;

    struct request_record *record = &scratch->request.record;
    bool runs_task = record->task.address;
    link_request(scratch, runtime, ctx);
    /* A greenlet's request can end only once a census has failed to find it. */
    bool is_empty = !record->request.found && !record->task.address &&
                    (!ctx->census.greenlets || record->are_tasks_current);
    if ((!is_empty || !ctx->request.was_empty) && !send_read(scratch, ctx))
        return false;
    /* User space takes nothing from the record of a send that a tick has overtaken. */
    bool is_late = ctx->request.unseen_since_ns > scratch->now.time_ns;
    ctx->request.was_empty = is_empty;
    ctx->request.unseen_since_ns = scratch->now.time_ns;
    bool is_bound = record->request.kind == REQUEST_WSGI && !record->request.greenlet_frame;
    ctx->request.lasting_flag = is_bound || ctx->request.callback ? SAMPLE_SAME_REQUEST : 0;
    bool is_taken_up =
        runs_task ? record->are_tasks_current && record->request.kind == REQUEST_ASGI : is_bound;
    note_route(scratch, is_taken_up && !is_late);
    return true;
}

#endif
