#include "profile/stack_tree.h"

#include "base/alloc.h"

struct tour_stop *stack_tree_tour(const struct tables *tables)
{
    stack_id count = (stack_id)tables_stack_count(tables);
    /* The number of stacks on top of each, and once it is placed, the stop for its next callee. */
    AUTO(heap) uint32_t *numbers = xalloc(count * sizeof(*numbers));
    for (stack_id id = count - 1; id; id--)
        numbers[tables_stack(tables, id).caller] += numbers[id] + 1;

    struct tour_stop *tour = xalloc(count * sizeof(*tour));
    tour[0].end = count;
    numbers[0] = 1;
    for (stack_id id = 1; id < count; id++) {
        uint32_t *next = &numbers[tables_stack(tables, id).caller], at = *next;
        *next += numbers[id] + 1;
        tour[at] = (struct tour_stop){id, *next};
        numbers[id] = at + 1;
    }
    return tour;
}

void stack_tree_accumulate(const struct tables *tables, struct total *totals)
{
    for (stack_id id = (stack_id)tables_stack_count(tables) - 1; id; id--)
        total_add(&totals[tables_stack(tables, id).caller], totals[id]);
}

stack_id *stack_tree_python_tops(const struct tables *tables)
{
    stack_id *tops = xalloc(tables_stack_count(tables) * sizeof(*tops));
    for (stack_id id = 1; id < tables_stack_count(tables); id++) {
        struct stack stack = tables_stack(tables, id);
        bool is_top = !stack.caller || tables_frame(tables, stack.frame).kind == FRAME_PYTHON;
        tops[id] = is_top ? id : tops[stack.caller];
    }
    return tops;
}
