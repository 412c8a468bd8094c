/* Who holds the GIL and who waits for it. Shared with the BPF programs, so it needs no libc. */
#pragma once

#include "cpython/layout.h"
#include "os/memory.h"

enum {
    /* Covers struct _gil_runtime_state with any libc's mutexes. No other futex follows it. */
    GIL_BYTES = 256,
    WAITER_BYTES = 32,
    WAITER_FUTEX_AT = 20,
    MAX_WAITERS = 4096,
    NEAR_STACK_BYTES = 4096,
};

struct py_gil {
    remote_addr last_holder; /* a thread state */
    bool locked;
};

/* `subinterp` is 0 for the main interpreter. */
static inline remote_addr gil_address(struct memory *memory, const struct runtime *runtime,
                                      remote_addr subinterp)
{
    if (runtime->gil)
        return runtime->gil;
    return subinterp ? memory_pointer(memory, subinterp + runtime->layout.interp_gil)
                     : runtime->main_gil;
}

static inline struct py_gil gil_read(struct memory *memory, const struct layout *layout,
                                     remote_addr gil)
{
    uint64_t words[4];
    if (!gil || !memory_read(memory, gil, words, sizeof(words)))
        return (struct py_gil){0};
    remote_addr holder = FIELD(words, layout->gil_last_holder);
    bool locked =
        layout_has(layout->gil_locked) ? (int32_t)FIELD(words, layout->gil_locked) == 1 : holder;
    return (struct py_gil){.last_holder = holder, .locked = locked};
}

struct gil_buffer {
    uint64_t words[GIL_BYTES / 8];
};

/* musl waits on a word in a list node on the waiter's stack. */
static inline bool gil_may_be_in_waiter(remote_addr futex, remote_addr stack_pointer)
{
    return futex - stack_pointer < NEAR_STACK_BYTES && (futex - WAITER_FUTEX_AT) % 8 == 0;
}

/* Whether a thread that waits on `futex`, with its C stack at `stack_pointer`, waits for `gil`. */
static inline bool gil_is_waited_on(struct memory *memory, const struct runtime *runtime,
                                    remote_addr gil, remote_addr futex, remote_addr stack_pointer,
                                    struct gil_buffer *buffer)
{
    if (runtime->gil_semaphore)
        return futex == memory_pointer(memory, runtime->gil_semaphore);
    if (runtime->gil_variables_end)
        return futex >= runtime->gil_variables_start && futex < runtime->gil_variables_end;
    if (!gil)
        return false;
    if (futex - gil < GIL_BYTES)
        return true;

    /* The condition variable points to both ends of musl's list, and a thread that has just begun
     * to wait is at one of them. */
    if (!gil_may_be_in_waiter(futex, stack_pointer) ||
        !memory_read(memory, gil, buffer->words, sizeof(buffer->words)))
        return false;
    for (int i = 0; i < GIL_BYTES / 8; i++)
        if (futex - buffer->words[i] < WAITER_BYTES)
            return true;
    return false;
}

/* As gil_is_waited_on(), for a thread that may have waited for a while, and so be anywhere in
 * musl's list. A node starts with its links to the newer and the older one, and the newest is the
 * list's head. */
static inline bool gil_has_waiter(struct memory *memory, const struct runtime *runtime,
                                  remote_addr gil, remote_addr futex, remote_addr stack_pointer)
{
    struct gil_buffer buffer;
    if (gil_is_waited_on(memory, runtime, gil, futex, stack_pointer, &buffer))
        return true;
    if (!gil_may_be_in_waiter(futex, stack_pointer))
        return false;
    remote_addr node = futex - WAITER_FUTEX_AT;
    for (int i = 0; i < MAX_WAITERS; i++) {
        remote_addr newer = memory_pointer(memory, node);
        if (!newer || memory_pointer(memory, newer + sizeof(remote_addr)) != node)
            break;
        node = newer;
    }
    return gil_is_waited_on(memory, runtime, gil, node + WAITER_FUTEX_AT, node, &buffer);
}
