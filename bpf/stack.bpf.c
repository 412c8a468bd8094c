/* Walks the current thread's frames, and sends the stack on first sight. */

#include "bpf/common.h"

/* Ids already sent. One that is pushed out by another is merely sent again. */
static uint64_t sent_stacks[1 << 15];

struct stacking {
    struct scratch *scratch;
    const struct runtime *runtime;
};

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

/* Tells the loader where on the C stack the call of the eval loop is that ran the frames so far. */
static inline void push_entry(struct scratch *scratch, const struct layout *layout)
{
    if (!EXTRA(native) || !scratch->stacking.entries_left)
        return;
    remote_addr entry =
        walk_entry(CURRENT_MEMORY, layout, &scratch->walk.frame, &scratch->stacking.cframe);
    if (!entry)
        return;
    scratch->stacking.entries_left--;
    push_frame(scratch, CODE_IS_ENTRY, entry - scratch->native.top);
}

static inline long skip_or_stop(struct scratch *scratch, const struct layout *layout,
                                enum walk_result result)
{
    if (result == WALK_SKIP)
        push_entry(scratch, layout);
    return stop_unless_skipped(scratch, result);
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
        return skip_or_stop(scratch, layout, result);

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
        return skip_or_stop(scratch, layout, result);
    if (scratch->stacking.calls >= WALK_MAX_FRAMES) {
        scratch->truncated = true;
        return stop(scratch, STACK_TAKEN);
    }
    if (EXTRA(opcodes) && !scratch->stacking.calls) {
        scratch->top.frame = *frame;
        scratch->top.offset_bytes = offset_bytes;
    }
    push_frame(scratch, slot->id, offset_bytes);
    scratch->stacking.calls++;
    push_entry(scratch, layout);
    return 0;
}

/* Slots stay good for as long as no address can have passed to another code object. Where the
 * interpreter does not tell, that is one walk. */
static inline uint64_t slot_stamp(struct scratch *scratch, const struct runtime *runtime)
{
    uint32_t turnover;
    remote_addr interp = scratch->thread.interp;
    if (!code_turnover_read(CURRENT_MEMORY, runtime, interp, &turnover))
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
    if (depth > STACK_CAPACITY)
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
    bool has_c_frames = EXTRA(native) && scratch->native.is_taken;
    if (!scratch->native.is_taken)
        begin_stack(scratch);
    scratch->native.is_taken = scratch->in_gc = scratch->truncated = false;
    if (has_c_frames && !scratch->thread.address)
        return announce_thread(scratch, memo) && define_stack(scratch) ? STACK_TAKEN
                                                                       : LOSS_BUFFER_FULL;

    scratch->stacking.entries_left = has_c_frames ? UNWIND_MAX_FRAMES : 0;
    scratch->stacking.cframe = scratch->thread.cframe;
    scratch->stacking.stamp = slot_stamp(scratch, runtime);
    scratch->stacking.outcome = LOSS_BETWEEN_FRAMES;
    scratch->stacking.gc_frame = gc_frame;
    scratch->stacking.hashed_filename = 0;
    scratch->stacking.calls = 0;

    walk_start(&scratch->walk, &scratch->thread);
    struct stacking stacking = {scratch, runtime};
    bpf_loop(WALK_MAX_STEPS + 1, stack_step, &stacking, 0);
    if (scratch->stacking.outcome != STACK_TAKEN) {
        /* A freed thread state keeps its id while the rest of it is overwritten. */
        memo->state = 0;
        return scratch->stacking.outcome;
    }
    if (!scratch->stacking.calls && !has_c_frames)
        return LOSS_NO_PYTHON_FRAMES;

    if (gc_frame == GC_BELOW_ROOT)
        push_gc_marker(scratch);
    if (scratch->interp_id)
        push_frame(scratch, CODE_IS_SUBINTERPRETER, scratch->interp_id);
    if (scratch->truncated)
        push_frame(scratch, CODE_IS_TRUNCATION, 0);
    return announce_thread(scratch, memo) && define_stack(scratch) ? STACK_TAKEN : LOSS_BUFFER_FULL;
}
