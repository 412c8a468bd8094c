/* Walks the current thread's frames, and sends the stack on first sight. */

#include "bpf/common.h"

/* Ids already sent. One that is pushed out by another is merely sent again. */
static uint64_t sent_stacks[1 << 15];

struct stacking {
    struct scratch *scratch;
    const struct runtime *runtime;
};

static inline void push_frame(struct scratch *scratch, uint64_t code, uint32_t offset_bytes)
{
    uint64_t index = scratch->stacking.depth;
    barrier_var(index);
    if (index >= WALK_MAX_FRAMES + STACK_MARKERS)
        return;
    scratch->stack.frames[index] = (struct raw_frame){code, offset_bytes};
    scratch->stacking.depth = index + 1;
    scratch->stack.id = hash_mix(scratch->stack.id, code + offset_bytes * 0xff51afd7ed558ccdULL);
}

static inline void push_gc_marker(struct scratch *scratch)
{
    push_frame(scratch, CODE_IS_GC, 0);
    scratch->in_gc = true;
}

static inline long stop(struct scratch *scratch, int outcome)
{
    scratch->stacking.outcome = outcome;
    return 1;
}

static inline long stop_unless_skipped(struct scratch *scratch, enum walk_result result)
{
    switch (result) {
    case WALK_END:
        return stop(scratch, STACK_TAKEN);
    case WALK_BROKEN:
        return stop(scratch, LOSS_BETWEEN_FRAMES);
    case WALK_UNREADABLE:
        return stop(scratch, LOSS_UNREADABLE);
    default:
        return 0;
    }
}

static long stack_step(uint32_t index, struct stacking *stacking)
{
    struct scratch *scratch = stacking->scratch;
    const struct layout *layout = &stacking->runtime->layout;
    const struct py_frame *frame = &scratch->walk.frame;

    if (scratch->walk.next == scratch->stacking.gc_frame && scratch->walk.next && !scratch->in_gc)
        push_gc_marker(scratch);
    enum walk_result result = walk_step(CURRENT_MEMORY, layout, &scratch->walk);
    if (result != WALK_FRAME)
        return stop_unless_skipped(scratch, result);

    struct code_slot *slot = &scratch->slots[hash_mix(0, frame->code) % CODE_SLOTS];
    if (slot->address != frame->code || slot->stamp != scratch->stacking.stamp) {
        int outcome = identify_code(scratch, stacking->runtime, slot);
        if (outcome != STACK_TAKEN)
            return stop(scratch, outcome);
    }

    uint32_t offset_bytes = 0;
    result = walk_locate(CURRENT_MEMORY, layout, frame, slot->start_bytes, slot->size_bytes,
                         &offset_bytes);
    if (result != WALK_FRAME)
        return stop_unless_skipped(scratch, result);
    if (scratch->stacking.depth - scratch->in_gc >= WALK_MAX_FRAMES) {
        scratch->truncated = true;
        return stop(scratch, STACK_TAKEN);
    }
    if (settings.opcodes && scratch->stacking.depth == scratch->in_gc) {
        scratch->top.frame = *frame;
        scratch->top.offset_bytes = offset_bytes;
    }
    push_frame(scratch, slot->id, offset_bytes);
    return 0;
}

/* Slots stay good for as long as no address can have passed to another code object. Where the
 * interpreter does not tell, that is one walk. */
static inline uint64_t slot_stamp(struct scratch *scratch, const struct layout *layout)
{
    uint32_t turnover;
    remote_addr interp = scratch->thread.interp;
    if (!code_turnover_read(CURRENT_MEMORY, layout, interp, &turnover))
        return ++scratch->stacking.serial;
    uint64_t stamp = hash_mix(scratch->stacking.salt, scratch->life);
    return hash_mix(stamp, (uint64_t)scratch->interp_id << 32 | turnover);
}

static inline bool define_stack(struct scratch *scratch)
{
    uint64_t id = scratch->stack.id;
    uint64_t *sent = &sent_stacks[id % (sizeof(sent_stacks) / sizeof(*sent_stacks))];
    if (*sent == id)
        return true;
    uint64_t depth = scratch->stacking.depth;
    barrier_var(depth);
    if (depth > WALK_MAX_FRAMES + STACK_MARKERS)
        return false;
    scratch->stack.head = scratch->now;
    scratch->stack.head.type = RECORD_STACK;
    uint64_t size_bytes =
        __builtin_offsetof(struct stack_record, frames) + depth * sizeof(struct raw_frame);
    if (!send(&scratch->stack, size_bytes, false))
        return false;
    *sent = id;
    return true;
}

__noinline int take_stack(struct scratch *scratch, const struct runtime *runtime,
                          struct thread_memo *memo, uint64_t gc_frame)
{
    if (!scratch || !runtime || !memo)
        return LOSS_UNREADABLE;
    scratch->in_gc = scratch->truncated = false;
    scratch->stack.id = scratch->stacking.salt = controls.salt;
    scratch->stacking.stamp = slot_stamp(scratch, &runtime->layout);
    scratch->stacking.outcome = LOSS_BETWEEN_FRAMES;
    scratch->stacking.gc_frame = gc_frame;
    scratch->stacking.hashed_filename = 0;
    scratch->stacking.depth = 0;

    walk_start(&scratch->walk, &scratch->thread);
    struct stacking stacking = {scratch, runtime};
    bpf_loop(WALK_MAX_STEPS + 1, stack_step, &stacking, 0);
    if (scratch->stacking.outcome != STACK_TAKEN) {
        /* A freed thread state keeps its id while the rest of it is overwritten. */
        memo->state = 0;
        return scratch->stacking.outcome;
    }
    if (scratch->stacking.depth == scratch->in_gc)
        return LOSS_NO_PYTHON_FRAMES;

    if (gc_frame == GC_BELOW_ROOT)
        push_gc_marker(scratch);
    if (scratch->interp_id)
        push_frame(scratch, CODE_IS_SUBINTERPRETER, scratch->interp_id);
    if (scratch->truncated)
        push_frame(scratch, CODE_IS_TRUNCATION, 0);
    return announce_thread(scratch, memo) && define_stack(scratch) ? STACK_TAKEN : LOSS_BUFFER_FULL;
}
