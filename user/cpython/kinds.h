/* Tells apart the objects that tasks are made of, by the names of their types and of those types'
 * bases. A stripped build has no symbols for them. */
#pragma once

#include "cpython/async_layout.h"
#include "cpython/object.h"

enum object_kind {
    KIND_OTHER,
    KIND_COROUTINE, /* or an asynchronous generator: it can stop only at an await */
    KIND_GENERATOR,
    KIND_WRAPPER, /* an awaitable that drives the object in its first field */
    KIND_TASK,
    KIND_FUTURE,
    KIND_PYTHON_TASK, /* these two are asyncio's fallbacks, which have only attributes */
    KIND_PYTHON_FUTURE,
    KIND_WAKEUP, /* the callback that wakes the task in its first field, in 3.9 */
    KIND_BUILTIN,
    KIND_METHOD,
    KIND_FUNCTION,
    KIND_PARTIAL,
    KIND_SET,
    KIND_FRAME,
    KIND_GREENLET,
    KIND_HUB, /* the greenlet of gevent's event loop, which is parked whenever another runs */
};

enum {
    KINDS_REMEMBERED = 509,
};

/* One process's objects. It holds no memory, and can be copied. */
struct kinds {
    struct layout layout;
    struct async_layout more;
    struct {
        remote_addr type;
        enum object_kind kind;
    } known[KINDS_REMEMBERED];
};

/* Fails for a CPython that is too old. */
struct error *kinds_init(struct kinds *kinds, const struct runtime *runtime);

/* Any address may be passed. */
enum object_kind kind_of(struct kinds *kinds, struct memory *memory, remote_addr object);

/* A class can die, and another be born at its address. */
void kinds_forget(struct kinds *kinds);

/* The offset of the pointer with that index after an object's header. */
static inline uint32_t kinds_slot(const struct kinds *kinds, uint32_t index)
{
    return kinds->layout.object_type + (index + 1) * (uint32_t)sizeof(remote_addr);
}
