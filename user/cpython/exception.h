/* Whether a thread is dealing with an exception: one is propagating, or sys.exc_info() would give
 * one. Shared with the BPF programs, so it needs no libc.
 *
 *     exception_search_start(..., &search);
 *     for (int i = 0; search.next && i < EXCEPTION_MAX_STEPS; i++)
 *         exception_search_step(..., &search);
 */
#pragma once

#include "cpython/layout.h"
#include "os/memory.h"

enum {
    EXCEPTION_MAX_STEPS = 4096,
    TYPE_IS_EXCEPTION = 1 << 30, /* Py_TPFLAGS_BASE_EXC_SUBCLASS */
};

struct exception_search {
    remote_addr next; /* a _PyErr_StackItem; 0 once the answer is known */
    bool found;
};

/* A slot that is not in use holds NULL or None. */
static inline bool holds_exception(struct memory *memory, const struct layout *layout,
                                   remote_addr slot)
{
    remote_addr value = memory_pointer(memory, slot);
    remote_addr type = value ? memory_pointer(memory, value + layout->object_type) : 0;
    return type && memory_pointer(memory, type + layout->type_flags) & TYPE_IS_EXCEPTION;
}

static inline void exception_search_start(struct memory *memory, const struct layout *layout,
                                          remote_addr state, struct exception_search *search)
{
    search->next = 0;
    search->found = memory_pointer(memory, state + layout->thread_raised) != 0;
    if (search->found)
        return;
    if (layout_has(layout->thread_handled))
        search->found = holds_exception(memory, layout, state + layout->thread_handled);
    else
        search->next = memory_pointer(memory, state + layout->thread_exc_info);
}

/* Each running generator or coroutine adds an item, and inherits its caller's exception. */
static inline void exception_search_step(struct memory *memory, const struct layout *layout,
                                         struct exception_search *search)
{
    remote_addr item = search->next;
    search->found = holds_exception(memory, layout, item + layout->exc_item_value);
    search->next = search->found ? 0 : memory_pointer(memory, item + layout->exc_item_previous);
}
