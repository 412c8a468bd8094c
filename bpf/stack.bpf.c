/* Walks the current thread's frames, and sends the stack on first sight. */

#include "bpf/stack.h"

#include "bpf/code.h"
#include "bpf/current.h"
#include "bpf/loop.h"
#include "bpf/request.h"
#include "bpf/ring.h"
#include "bpf/thread.h"
#include "bpf/thread_ctx.h"
#include "cpython/fast_walk.h"

enum {
    MAX_FAST_FRAMES = 48, /* the verifier goes through each iteration */
};

/* A cache of the ids already sent. An evicted one is merely sent again. */
static uint64_t sent_stacks[1 << 15];

static inline void push_gc_marker(struct scratch *scratch)
{
    push_frame(scratch, CODE_IS_GC, 0);
    scratch->in_gc = true;
}

static inline bool stop(struct scratch *scratch, int outcome)
{
    scratch->builder.outcome = outcome;
    return true;
}

static inline bool stop_unless_skipped(struct scratch *scratch, enum walk_result result)
{
    switch (result) {
    case WALK_END:
        return stop(scratch, STACK_TAKEN);
    case WALK_BROKEN:
        return stop(scratch, LOSS_BETWEEN_FRAMES);
    case WALK_UNREADABLE:
        return stop(scratch, LOSS_UNREADABLE);
    default:
        return false;
    }
}

/* Tells user space where on the C stack the call of the eval loop is that ran the frames so far. */
static inline void push_entry(struct scratch *scratch, const struct layout *layout)
{
    if (!EXTRA(native) || !scratch->builder.entries_left)
        return;
    remote_addr entry =
        walk_entry(CURRENT_MEMORY, layout, &scratch->walk.frame, &scratch->builder.cframe);
    if (!entry)
        return;
    scratch->builder.entries_left--;
    push_frame(scratch, CODE_IS_ENTRY, entry - scratch->native.top);
}

static inline bool skip_or_stop(struct scratch *scratch, const struct layout *layout,
                                enum walk_result result)
{
    if (result == WALK_SKIP)
        push_entry(scratch, layout);
    return stop_unless_skipped(scratch, result);
}

static inline uint64_t first_slot(uint64_t key)
{
    /* Only the top bits spread addresses that lie evenly apart, as a module's code objects do. */
    return key * 0x9e3779b97f4a7c15ULL / (UINT64_MAX / (CODE_SLOTS / 2) + 1) * 2;
}

/* The slot that has `key`, if either does. A branch here would double the verifier's paths at each
 * iteration of the fast walk. */
static inline struct code_slot *likely_slot(struct scratch *scratch, uint64_t key)
{
    struct code_slot *first = &scratch->code_cache[first_slot(key)];
    uint64_t difference = first->key ^ key;
    uint64_t negated = -difference;
    barrier_var(negated);
    return first + ((difference | negated) >> 63);
}

static inline struct code_slot *evict_slot(struct scratch *scratch, uint64_t key)
{
    struct code_slot *first = &scratch->code_cache[first_slot(key)];
    first[1] = first[0];
    scratch->builder.has_filled_slots = true;
    return first;
}

/* The fast walk: pushes the ordinary frames that come next, while their code objects are cached.
 * Returns how many. With mitigations on, a call costs several times what one such frame does. */
__noinline int take_fast_frames(struct scratch *scratch, const struct layout *layout)
{
    struct fast_walk fast;
    if (!BIND(scratch) || !BIND(layout) ||
        !fast_walk_begin(layout, &scratch->walk, scratch->builder.gc_frame, &fast))
        return 0;
    uint64_t depth = scratch->builder.depth;
    barrier_var(depth);
    if (depth > STACK_CAPACITY - MAX_FAST_FRAMES ||
        scratch->builder.calls > WALK_MAX_FRAMES - MAX_FAST_FRAMES)
        return 0;

    struct raw_frame *frames = &scratch->stack.frames[depth];
    uint64_t id = scratch->stack.id;
    uint32_t count = 0;
#pragma clang loop unroll(disable)
    for (struct fast_frame frame;
         count < MAX_FAST_FRAMES && fast_walk_peek(&scratch->walk, &fast, &frame); count++) {
        uint64_t key = frame.code ^ scratch->builder.stamp;
        const struct code_slot *slot = likely_slot(scratch, key);
        uint32_t offset_bytes;
        if (slot->key != key || !fast_walk_locate(layout->code_bytecode, &frame, slot->start_bytes,
                                                  slot->size_bytes, &offset_bytes))
            break;
        frames[count] = (struct raw_frame){slot->id, offset_bytes};
        id = hash_frame(id, slot->id, offset_bytes);
        fast_walk_advance(&fast, &frame);
    }
    fast_walk_end(&fast, count, &scratch->walk);
    scratch->stack.id = id;
    scratch->builder.depth += count;
    scratch->builder.calls += count;
    return count;
}

/* The kernel skips a breakpoint's program while another is active on that CPU, as when bpf(2) has
 * been preempted. A death can thus be missed, so the code cache also expires about once a second.
 */
static inline bool watched_reuse_count(const struct record *now, uint32_t *out)
{
    const volatile struct code_deaths *deaths = code_deaths_of(now->exec_id);
    if (deaths->exec_id != now->exec_id)
        return false;
    *out = deaths->count + (now->time_ns >> 30);
    return true;
}

/* The code cache is valid for as long as no address can have passed to another code object. Where
 * no counter tells, it is valid for one walk. */
static inline uint64_t slot_stamp(struct scratch *scratch, const struct runtime *runtime,
                                  remote_addr interp)
{
    uint32_t reuse_count = 0;
    /* The pointer to the main interpreter follows the one to the newest. */
    remote_addr main_interp =
        scratch->builder.interp_id
            ? memory_pointer(CURRENT_MEMORY, runtime->interpreters + sizeof(remote_addr))
            : interp;
    scratch->builder.counters_hold =
        code_counters_hold(CURRENT_MEMORY, &runtime->layout, main_interp);
    if (!scratch->builder.counters_hold ||
        (!code_reuse_count_read(CURRENT_MEMORY, runtime, interp, &reuse_count) &&
         !watched_reuse_count(&scratch->now, &reuse_count)))
        scratch->builder.serial++;
    uint64_t stamp =
        hash_mix(hash_mix(scratch->builder.salt, scratch->code_scope), scratch->builder.serial);
    return hash_mix(stamp, (uint64_t)scratch->builder.interp_id << 32 | reuse_count);
}

/* Goes on with the frames of `thread`, a state in the interpreter builder.interp_id. */
__noinline int enter_state(struct scratch *scratch, const struct runtime *runtime,
                           const struct py_thread *thread)
{
    if (!BIND(scratch) || !BIND(runtime) || !BIND(thread))
        return 0;
    scratch->builder.cframe = thread->cframe;
    scratch->builder.stamp = slot_stamp(scratch, runtime, thread->interp);
    scratch->builder.calls_above = scratch->builder.calls;
    walk_start(&scratch->walk, thread);
    return 0;
}

static inline void push_interp_marker(struct scratch *scratch)
{
    if (scratch->builder.interp_id && scratch->builder.calls > scratch->builder.calls_above)
        push_frame(scratch, CODE_IS_SUBINTERPRETER, scratch->builder.interp_id);
}

/* At the root of one state's frames. Returns whether another state's follow. */
static inline bool enter_caller(struct scratch *scratch, const struct runtime *runtime)
{
    if (!scratch->interp_id || !next_caller(scratch, runtime))
        return false;
    const struct py_thread *caller = &scratch->search.candidate;
    push_interp_marker(scratch);
    scratch->builder.interp_id = py_interp_id(CURRENT_MEMORY, &runtime->layout, caller->interp);
    enter_state(scratch, runtime, caller);
    return true;
}

static inline enum walk_subject subject_of(const struct scratch *scratch)
{
    return EXTRA(requests) ? scratch->census.parked.subject : SUBJECT_THREAD;
}

/* The frames of a suspended task have no callers, and a parked greenlet's lead to no entry frame.
 * Returns false at the root. */
static inline bool enter_parked_frame(struct scratch *scratch)
{
    if (!scratch->census.parked.count)
        return false;
    scratch->walk.next =
        scratch->census.parked.frames[WRAP(--scratch->census.parked.count, MAX_AWAITS)];
    return true;
}

static inline bool take_step(struct scratch *scratch, const struct runtime *runtime)
{
    const struct layout *layout = &runtime->layout;
    const struct py_frame *frame = &scratch->walk.frame;

    if (subject_of(scratch) == SUBJECT_PARKED && !scratch->walk.next &&
        !enter_parked_frame(scratch))
        return stop(scratch, STACK_TAKEN);
    if (scratch->builder.calls &&
        scratch->walk.next - scratch->walk.window.start < WALK_PAGE_BYTES &&
        take_fast_frames(scratch, layout) == MAX_FAST_FRAMES)
        return false;
    if (scratch->walk.next == scratch->builder.gc_frame && scratch->walk.next && !scratch->in_gc)
        push_gc_marker(scratch);
    enum walk_result result = walk_step(CURRENT_MEMORY, layout, &scratch->walk);
    if (result == WALK_END && enter_caller(scratch, runtime))
        return false;
    if (result != WALK_FRAME)
        return skip_or_stop(scratch, layout, result);

    uint64_t key = frame->code ^ scratch->builder.stamp;
    struct code_slot *slot = likely_slot(scratch, key);
    if (slot->key != key) {
        slot = evict_slot(scratch, key);
        int outcome = identify_code(scratch, runtime, slot);
        if (outcome != STACK_TAKEN)
            return stop(scratch, outcome);
    }

    uint32_t offset_bytes = 0;
    result = walk_locate(CURRENT_MEMORY, layout, frame, (uint16_t)slot->start_bytes,
                         slot->size_bytes, &offset_bytes);
    if (result != WALK_FRAME)
        return skip_or_stop(scratch, layout, result);
    if (scratch->builder.calls >= WALK_MAX_FRAMES) {
        scratch->truncated = true;
        return stop(scratch, STACK_TAKEN);
    }
    if (EXTRA(opcodes) && !scratch->builder.calls) {
        scratch->top.frame = *frame;
        scratch->top.offset_bytes = offset_bytes;
    }
    if (EXTRA(requests) && slot->start_bytes >> SLOT_MARKS_SHIFT)
        note_frame(scratch, slot->start_bytes >> SLOT_MARKS_SHIFT);
    push_frame(scratch, slot->id, offset_bytes);
    scratch->builder.calls++;
    push_entry(scratch, layout);
    return false;
}

/* At the end of a walk. Returns whether it has failed with nothing pushed, and starts again. */
__noinline int try_outside(struct scratch *scratch, const struct runtime *runtime)
{
    if (!BIND(scratch) || !BIND(runtime) || scratch->builder.calls || scratch->in_gc ||
        scratch->builder.interp_id != scratch->interp_id || subject_of(scratch) == SUBJECT_PARKED ||
        !walk_start_outside(CURRENT_MEMORY, &runtime->layout, &scratch->walk, &scratch->thread))
        return false;
    scratch->builder.serial += scratch->builder.has_filled_slots; /* as after any broken chain */
    return true;
}

static inline bool stack_step(uint32_t index, struct scratch *scratch,
                              const struct runtime *runtime)
{
    return take_step(scratch, runtime) &&
           (scratch->builder.outcome != LOSS_BETWEEN_FRAMES || !try_outside(scratch, runtime));
}
DEFINE_LOOP(stack_step, WALK_MAX_STEPS + 1, struct scratch *, const struct runtime *)

/* Returns STACK_TAKEN or an enum loss_reason. */
static inline int define_stack(struct scratch *scratch, const struct runtime *runtime,
                               struct thread_ctx *ctx)
{
    if (!announce_thread(scratch, ctx))
        return LOSS_BUFFER_FULL;
    uint64_t id = scratch->stack.id;
    uint64_t *sent = &sent_stacks[id % (sizeof(sent_stacks) / sizeof(*sent_stacks))];
    if (*sent == id)
        return STACK_TAKEN;
    if (!is_own_runtime(scratch, runtime))
        return LOSS_NO_INTERPRETER;
    if (!send_stack(scratch))
        return LOSS_BUFFER_FULL;
    *sent = id;
    return STACK_TAKEN;
}

/* A read fails too when the offsets are replaced in the middle of a walk. Not inline, so that the
 * verifier goes through what follows it only once. */
__noinline int check_runtime(struct scratch *scratch, const struct runtime *runtime)
{
    if (BIND(scratch) &&
        (scratch->builder.has_filled_slots || scratch->builder.outcome == LOSS_UNREADABLE) &&
        !is_own_runtime(scratch, runtime))
        scratch->builder.outcome = LOSS_NO_INTERPRETER;
    return 0;
}

__noinline int take_stack(struct scratch *scratch, const struct runtime *runtime,
                          struct thread_ctx *ctx, uint64_t gc_frame)
{
    if (!BIND(scratch) || !BIND(runtime) || !BIND(ctx) || subject_of(scratch) == SUBJECT_NONE)
        return LOSS_UNREADABLE;
    bool has_c_frames = EXTRA(native) && scratch->native.is_taken;
    if (!scratch->native.is_taken)
        begin_stack(scratch);
    scratch->native.is_taken = scratch->in_gc = scratch->truncated = false;
    if (has_c_frames && !scratch->thread.address)
        return define_stack(scratch, runtime, ctx);

    scratch->builder.entries_left = has_c_frames ? UNWIND_MAX_FRAMES : 0;
    scratch->builder.interp_id = scratch->interp_id;
    scratch->builder.outcome = LOSS_BETWEEN_FRAMES;
    scratch->builder.gc_frame = gc_frame;
    scratch->builder.hashed_filename = 0;
    scratch->builder.calls = 0;
    scratch->builder.has_filled_slots = false;
    if (EXTRA(requests))
        request_begin_walk(&scratch->request.reader);

    if (scratch->interp_id)
        find_callers(scratch, runtime);
    enter_state(scratch, runtime, &scratch->thread);
    if (subject_of(scratch) == SUBJECT_PARKED) {
        /* As in the middle of a stack, where no cframe has to vouch for a frame. */
        scratch->walk.next = scratch->walk.unchecked_cframe = 0;
        scratch->walk.steps = 1;
    }
    LOOP(stack_step, WALK_MAX_STEPS + 1, scratch, runtime);
    check_runtime(scratch, runtime);
    if (scratch->builder.outcome != STACK_TAKEN) {
        /* A freed thread state keeps its id while the rest of it is overwritten. */
        ctx->state = 0;
        /* A broken chain can lead to a dead code object, whose address is free to be taken. */
        scratch->builder.serial += scratch->builder.has_filled_slots;
        return scratch->builder.outcome;
    }
    if (!scratch->builder.calls && !has_c_frames)
        return LOSS_NO_PYTHON_FRAMES;

    if (gc_frame == GC_BELOW_ROOT)
        push_gc_marker(scratch);
    push_interp_marker(scratch);
    if (scratch->truncated)
        push_frame(scratch, CODE_IS_TRUNCATION, 0);
    return define_stack(scratch, runtime, ctx);
}
