/* --requests: reads one task or greenlet that may be suspended. */

#include "bpf/task_view.h"

#include "bpf/hash.h"
#include "bpf/loop.h"

#ifndef WITHOUT_EXTRAS

enum {
    MAX_BASES = 4,
    MAX_SERIAL_DIGITS = 18,
    PREFIX_LENGTH = 5,
};

#define NAME_PREFIX 0x2d6b736154ULL /* "Task-" */

static inline uint64_t hash_of_name(const union short_name *name)
{
    const uint64_t *words = name->words;
    return hash_mix(hash_mix(hash_pair(words[0], words[1]), words[2]), words[3]);
}

/* Returns the enum object_kind of the C type that has the name in scratch->census.name. The table's
 * hashes become constants, which leaves the verifier little to go through. */
static inline int kind_of_name(const struct scratch *scratch)
{
    uint64_t hash = hash_of_name(&scratch->census.name);
#pragma unroll
    for (uint32_t i = 0; i < sizeof(c_types) / sizeof(*c_types); i++)
        if (hash == hash_of_name(&c_types[i].name))
            return c_types[i].kind;
    return KIND_OTHER;
}

/* A class statement can make a type of any name, but never one with a dot in it. Such a class would
 * only be read as what it is not. A class can also die, so the cache expires each second. */
__noinline int kind_of(struct scratch *scratch, const struct layout *layout, uint64_t object)
{
    if (!BIND(scratch) || !BIND(layout) || !object)
        return KIND_OTHER;
    struct census_scratch *census = &scratch->census;
    remote_addr type = memory_pointer(CURRENT_MEMORY, object + layout->object_type);
    uint64_t key = hash_mix(hash_pair(scratch->code_scope, type), scratch->now.time_ns >> 30);
    uint64_t slot = WRAP(key, KIND_SLOTS);
    if (census->kinds[slot].key == key)
        return (int)census->kinds[slot].kind;
    int kind = KIND_OTHER;
    for (int depth = 0; type && kind == KIND_OTHER && depth < MAX_BASES; depth++) {
        read_short_name(scratch, memory_pointer(CURRENT_MEMORY, type + layout->type_name));
        /* First, or the verifier would go through this read once for each kind. */
        type = memory_pointer(CURRENT_MEMORY, type + census->places.more.type_base);
        kind = kind_of_name(scratch);
    }
    census->kinds[slot].key = key;
    census->kinds[slot].kind = kind;
    return kind;
}

/* The N of "Task-N", which from 3.12 is an int until it is asked for. 0 for any other name. */
__noinline uint64_t read_task_number(struct scratch *scratch, const struct layout *layout,
                                     uint64_t name)
{
    enum {
        DIGIT_BITS = 30,
    };
    if (!BIND(scratch) || !BIND(layout))
        return 0;
    if (layout_has(layout->int_tag) && type_flags_of(CURRENT_MEMORY, layout, name) & TYPE_INT) {
        uint64_t digit_count = memory_pointer(CURRENT_MEMORY, name + layout->int_tag) >> 3;
        uint64_t digits = memory_pointer(CURRENT_MEMORY, name + layout->int_digits);
        return (uint32_t)digits | (digit_count > 1 ? digits >> 32 << DIGIT_BITS : 0);
    }
    const union short_name *text = &scratch->census.name;
    read_short_name(scratch, name + layout->str_ascii_size);
    if ((text->words[0] & ((1ULL << 8 * PREFIX_LENGTH) - 1)) != NAME_PREFIX)
        return 0;
    uint64_t number = 0;
    for (int i = 0; i < MAX_SERIAL_DIGITS && text->text[PREFIX_LENGTH + i]; i++)
        number = 10 * number + (text->text[PREFIX_LENGTH + i] & 15);
    return number;
}

/* _fut_waiter comes before the coroutine, and the name and the context after it. A task that has
 * been freed has no coroutine. */
static inline bool view_asyncio_task(struct scratch *scratch, const struct layout *layout)
{
    struct census_scratch *census = &scratch->census;
    struct task_view *view = &census->view;
    uint32_t coro = census->places.task_coro;
    if (!coro || !READ_PREFIX(CURRENT_MEMORY, view->ref.address, census->words, coro + 24) ||
        (uint32_t)FIELD(census->words, census->places.future_state))
        return false;
    view->start = FIELD(census->words, coro);
    view->context = FIELD(census->words, coro + 16);
    view->loop = FIELD(census->words, object_slot(layout, FUTURE_LOOP_SLOT));
    remote_addr name = FIELD(census->words, coro + 8);
    view->ref.serial = read_task_number(scratch, layout, name);
    if (!view->ref.serial)
        view->ref.serial = hash_mix(hash_pair(name, view->start), view->context) | SERIAL_IS_HASH;

    uint64_t hash = hash_pair(view->ref.address, view->ref.serial);
    hash = hash_mix(hash, FIELD(census->words, object_slot(layout, FIRST_CALLBACK_SLOT)));
    hash = hash_mix(hash, FIELD(census->words, object_slot(layout, MORE_CALLBACKS_SLOT)));
    view->verdict = (uint32_t)hash;
    view->position = (uint32_t)hash_mix(hash, FIELD(census->words, coro - 8)) | 1;
    return view->start;
}

/* One greenlet serves all the requests of a connection, so any move may begin one. */
static inline bool view_greenlet(struct scratch *scratch, const struct layout *layout)
{
    struct census_scratch *census = &scratch->census;
    struct task_view *view = &census->view;
    const struct greenlet_state *state = &census->greenlet;
    if (!greenlet_state_read(CURRENT_MEMORY, layout, view->ref.address, &census->greenlet))
        return false;
    view->start =
        state->top_frame ? greenlet_top_frame(CURRENT_MEMORY, &census->places.more, state) : 0;
    view->context = state->context;
    view->loop = view->ref.serial = 0;
    uint64_t hash = hash_mix(hash_pair(view->ref.address, state->stack_start), state->top_frame);
    view->position = view->verdict = (uint32_t)hash_mix(hash, view->start) | 1;
    return state->stack_start;
}

__noinline int view_task(struct scratch *scratch, const struct layout *layout, uint64_t address)
{
    if (!BIND(scratch) || !BIND(layout))
        return false;
    int kind = kind_of(scratch, layout, address);
    scratch->census.view.ref.address = address;
    scratch->census.view.is_greenlet = kind == KIND_GREENLET;
    if (kind == KIND_GREENLET)
        return view_greenlet(scratch, layout);
    return kind == KIND_TASK && view_asyncio_task(scratch, layout);
}

/* Adds the frame of the next awaitable. The chain ends at the first that has none. */
static inline bool await_step(uint32_t index, struct scratch *scratch, const struct layout *layout)
{
    struct census_scratch *census = &scratch->census;
    const struct async_layout *more = &census->places.more;
    int kind = kind_of(scratch, layout, census->parked.next);
    if (kind == KIND_WRAPPER) {
        census->parked.next =
            memory_pointer(CURRENT_MEMORY, census->parked.next + object_slot(layout, 0));
        return false;
    }
    census->parked.is_whole = kind != KIND_COROUTINE && kind != KIND_GENERATOR;
    if (census->parked.is_whole)
        return true;
    remote_addr frame = generator_frame(CURRENT_MEMORY, more, census->parked.next);
    int8_t state = generator_state(CURRENT_MEMORY, layout, more, census->parked.next, frame);
    if (state >= (int8_t)more->state_executing ||
        (!census->parked.count && generator_is_new(CURRENT_MEMORY, layout, more, frame, state)))
        return true;
    census->parked.frames[WRAP(census->parked.count++, MAX_AWAITS)] = frame;
    bool goes_on = kind == KIND_COROUTINE ||
                   generator_is_delegating(CURRENT_MEMORY, layout, more, frame, state);
    census->parked.next = goes_on ? frame_delegate(CURRENT_MEMORY, layout, more, frame) : 0;
    return false;
}
DEFINE_LOOP(await_step, MAX_AWAITS, struct scratch *, const struct layout *)

__noinline int find_parked_frames(struct scratch *scratch, const struct layout *layout)
{
    if (!BIND(scratch) || !BIND(layout))
        return false;
    struct census_scratch *census = &scratch->census;
    if (census->view.is_greenlet) {
        census->parked.frames[0] = census->view.start;
        census->parked.count = 1;
        return true;
    }
    census->parked.count = 0;
    census->parked.is_whole = false;
    census->parked.next = census->view.start;
    LOOP(await_step, MAX_AWAITS, scratch, layout);
    return census->parked.is_whole;
}

#endif
