/* Strings, numbers, containers and instances, as `dump --locals` and thread names read them. */
#include "cpython/locals.h"
#include "cpython/repr.h"
#include "cpython/stack.h"
#include "heap.h"

enum {
    EXPLORED_CALLS = 3,
    EXPLORED_VARIABLES = 16,
    REPR_BYTES = 100,
    /* Each level of nesting may end with a type's name, spelled in escapes. */
    MAX_REPR_BYTES = 32 << 10,
};

static void explore_variable(const struct objects *objects, struct py_variable variable)
{
    AUTO(heap) char *name = str_read(objects, variable.name, REPR_BYTES);
    AUTO(heap) char *value = object_repr(objects, variable.value, REPR_BYTES);
    require_text(name);
    require_text(value);
    REQUIRE(strlen(value) < MAX_REPR_BYTES);
    struct dict_hint hint = {0};
    object_attribute(objects, variable.value, "size", &hint);
}

void explore(struct memory *memory, const struct runtime *runtime, struct heap_hints *hints)
{
    struct objects objects = {memory, &runtime->layout};
    AUTO(array) struct py_thread *threads = py_threads_list(memory, runtime);
    if (!threads)
        return;
    AUTO(py_stack) struct py_stack stack = {0};
    py_stack_read(memory, objects.layout, threads->ident, &threads->address, 1, &stack);
    for (ptrdiff_t call = 0; call < MIN(arrlen(stack.calls), EXPLORED_CALLS); call++) {
        AUTO(array)
        struct py_variable *variables = frame_variables(&objects, &stack.calls[call].frame);
        for (ptrdiff_t i = 0; i < MIN(arrlen(variables), EXPLORED_VARIABLES); i++)
            explore_variable(&objects, variables[i]);
    }

    for (int with_hints = 0; with_hints < 2; with_hints++) {
        AUTO(heap) char *name = thread_names_find(&hints->names, memory, runtime, threads->ident);
        require_text(name);
    }
}
