#include "cpython/locals.h"

#include <string.h>

#include "base/containers.h"
#include "base/scope.h"

enum {
    MAX_VARIABLES = 1024,
    CO_VARARGS = 0x4,
    CO_VARKEYWORDS = 0x8,
    CO_FAST_CELL = 0x40,
    CO_FAST_FREE = 0x80,
    REFERENCE_TAGS = 3, /* from 3.14 */
};

static uint64_t count_arguments(const struct objects *objects, remote_addr code)
{
    const struct layout *layout = objects->layout;
    uint64_t flags = object_field(objects, code, layout->code_flags);
    return (uint64_t)(uint32_t)object_field(objects, code, layout->code_arg_count) +
           (uint32_t)object_field(objects, code, layout->code_keyword_count) +
           !!(flags & CO_VARARGS) + !!(flags & CO_VARKEYWORDS);
}

/* An inlined comprehension can borrow a cell's slot for a plain value. */
static remote_addr open_cell(const struct objects *objects, remote_addr cell)
{
    AUTO(heap) char *type = object_type_name(objects, cell);
    return type && strcmp(type, "cell") == 0
               ? object_field(objects, cell, objects->layout->cell_value)
               : cell;
}

/* Appends one variable for each name in the tuple at `names_offset` of the code object. */
static void add_slots(const struct objects *objects, const struct py_frame *frame,
                      uint32_t names_offset, bool all_cells, struct py_variable **variables)
{
    const struct layout *layout = objects->layout;
    struct py_sequence names;
    if (!sequence_read(objects, object_field(objects, frame->code, names_offset), &names))
        return;
    remote_addr kinds = object_field(objects, frame->code, layout->code_local_kinds);
    for (uint32_t i = 0; i < names.count && arrlen(*variables) < MAX_VARIABLES; i++) {
        uint32_t slot =
            layout->frame_locals + (uint32_t)(arrlenu(*variables) * sizeof(remote_addr));
        remote_addr value = object_field(objects, frame->address, slot) & ~(uint64_t)REFERENCE_TAGS;
        uint64_t kind = object_field(objects, kinds, layout->bytes_data + i);
        if (all_cells || kind & (CO_FAST_CELL | CO_FAST_FREE))
            value = open_cell(objects, value);
        arrput(*variables, ((struct py_variable){sequence_item(objects, names, i), value, false}));
    }
}

struct py_variable *frame_variables(const struct objects *objects, const struct py_frame *frame)
{
    const struct layout *layout = objects->layout;
    AUTO(array) struct py_variable *slots = NULL;
    add_slots(objects, frame, layout->code_local_names, false, &slots);
    size_t plain_count = arrlenu(slots);
    add_slots(objects, frame, layout->code_cell_names, true, &slots);
    add_slots(objects, frame, layout->code_free_names, true, &slots);

    uint64_t argument_count = count_arguments(objects, frame->code);
    struct py_variable *bound = NULL;
    for (size_t i = 0; i < arrlenu(slots); i++) {
        struct py_variable variable = slots[i];
        variable.is_argument = i < argument_count;
        /* Where cells have slots of their own, an argument that a closure shares has moved there.
         */
        for (size_t cell = plain_count; variable.is_argument && cell < arrlenu(slots); cell++) {
            if (slots[cell].name == variable.name) {
                variable.value = slots[cell].value;
                slots[cell].value = 0;
            }
        }
        if (variable.value)
            arrput(bound, variable);
    }
    return bound;
}
