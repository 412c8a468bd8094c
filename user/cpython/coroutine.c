#include "cpython/coroutine.h"

#include "base/containers.h"
#include "cpython/parked.h"

enum {
    MAX_WRAPPERS = 8,
};

static remote_addr unwrap(struct kinds *kinds, struct memory *memory, remote_addr object,
                          enum object_kind *kind)
{
    *kind = kind_of(kinds, memory, object);
    for (int i = 0; *kind == KIND_WRAPPER && i < MAX_WRAPPERS; i++) {
        object = memory_pointer(memory, object + kinds_slot(kinds, 0));
        *kind = kind_of(kinds, memory, object);
    }
    return *kind == KIND_COROUTINE || *kind == KIND_GENERATOR ? object : 0;
}

remote_addr coroutine_frame(struct kinds *kinds, struct memory *memory, remote_addr coroutine)
{
    enum object_kind kind;
    remote_addr generator = unwrap(kinds, memory, coroutine, &kind);
    return generator ? generator_frame(memory, &kinds->more, generator) : 0;
}

enum walk_result parked_call_read(struct memory *memory, const struct layout *layout,
                                  remote_addr address, struct py_call *out)
{
    /* A walk's 8 KiB are too many to zero for each frame, and no step reads what it has not
     * fetched. */
    struct walk walk;
    walk_start(&walk, &(struct py_thread){.frame = address});
    /* As in the middle of a stack, where no cframe has to vouch for a frame. */
    walk.steps = 1;
    walk.frame = (struct py_frame){0};
    enum walk_result result = walk_step(memory, layout, &walk);
    *out = (struct py_call){.frame = walk.frame};
    if (result != WALK_FRAME)
        return result;
    struct code_buffer buffer;
    if (!code_header_read(memory, layout, walk.frame.code, &buffer, &out->code))
        return WALK_UNREADABLE;
    return walk_locate(memory, layout, &walk.frame, out->code.start_bytes, out->code.size_bytes,
                       &out->offset_bytes);
}

/* Reads one link into `call`, and sets `*next` to what it awaits, or 0. */
static enum coroutine_state read_link(struct kinds *kinds, struct memory *memory, remote_addr *next,
                                      struct py_call *call)
{
    enum object_kind kind;
    remote_addr generator = unwrap(kinds, memory, *next, &kind);
    /* An asynchronous generator is always in a wrapper, and may stand at a yield. */
    bool must_await = kind == KIND_COROUTINE && generator == *next;
    *next = 0;
    if (!generator)
        return COROUTINE_FOREIGN;
    remote_addr frame = generator_frame(memory, &kinds->more, generator);
    int8_t state = generator_state(memory, &kinds->layout, &kinds->more, generator, frame);
    int8_t executing = (int8_t)kinds->more.state_executing;
    if (state == executing)
        return COROUTINE_RUNNING;
    if (state > executing || parked_call_read(memory, &kinds->layout, frame, call) != WALK_FRAME)
        return COROUTINE_UNREADABLE;
    if (call->offset_bytes == OFFSET_NOT_STARTED ||
        generator_is_new(memory, &kinds->layout, &kinds->more, frame, state)) {
        call->offset_bytes = OFFSET_NOT_STARTED;
        return COROUTINE_CREATED;
    }
    if (kind == KIND_COROUTINE ||
        generator_is_delegating(memory, &kinds->layout, &kinds->more, frame, state))
        *next = frame_delegate(memory, &kinds->layout, &kinds->more, frame);
    /* A frame that has been resumed since its state was read has no delegate, or a false one. */
    if ((must_await && !*next) ||
        (*next && *next != frame_delegate(memory, &kinds->layout, &kinds->more, frame)))
        return COROUTINE_UNREADABLE;
    return COROUTINE_SUSPENDED;
}

enum coroutine_state coroutine_read(struct kinds *kinds, struct memory *memory,
                                    remote_addr coroutine, struct py_stack *out)
{
    arrsetlen(out->calls, 0);
    *out = (struct py_stack){.calls = out->calls};
    struct py_call call;
    enum coroutine_state state = read_link(kinds, memory, &coroutine, &call);
    if (state != COROUTINE_CREATED && state != COROUTINE_SUSPENDED)
        return state;
    arrput(out->calls, call);

    while (coroutine) {
        enum coroutine_state inner = read_link(kinds, memory, &coroutine, &call);
        if (inner == COROUTINE_FOREIGN)
            break;
        if (inner != COROUTINE_SUSPENDED || arrlen(out->calls) == WALK_MAX_FRAMES) {
            arrsetlen(out->calls, 0);
            return COROUTINE_UNREADABLE;
        }
        arrput(out->calls, call);
    }
    for (size_t low = 0, high = arrlenu(out->calls) - 1; low < high; low++, high--) {
        call = out->calls[low];
        out->calls[low] = out->calls[high];
        out->calls[high] = call;
    }
    return state;
}
