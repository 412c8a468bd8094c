#include "capture/gc_inference.h"

#include "base/containers.h"

/* Returns 0 if `stack` does not stand on `trigger`. */
static stack_id with_marker(struct tables *tables, stack_id stack, stack_id trigger)
{
    AUTO(array) frame_id *above = NULL;
    for (; stack > trigger; stack = tables_stack(tables, stack).caller)
        arrput(above, tables_stack(tables, stack).frame);
    if (stack != trigger)
        return 0;
    stack = tables_add_stack(tables, stack, tables_add_marker(tables, MARKER_GC));
    while (arrlen(above))
        stack = tables_add_stack(tables, stack, arrpop(above));
    return stack;
}

void gc_inference_judge(struct gc_inference *inference, struct tables *tables, uint32_t collection,
                        uint64_t position, struct sample_event *sample)
{
    /* A collection starts on the thread that holds the GIL, and most end before it changes hands.
     */
    bool is_first = !inference->has_seen || inference->collection != collection;
    if (is_first)
        *inference = (struct gc_inference){.has_seen = true, .collection = collection};

    bool stood_still =
        inference->last_thread == sample->thread && inference->last_position == position;
    inference->last_thread = sample->thread;
    inference->last_position = position;

    stack_id marked = 0;
    if (inference->collector == sample->thread)
        marked = with_marker(tables, sample->stack, inference->trigger);
    if (!marked && stood_still) {
        inference->collector = sample->thread;
        inference->trigger = sample->stack;
    }
    if (!marked && (stood_still || is_first))
        marked = with_marker(tables, sample->stack, sample->stack);
    if (marked) {
        sample->stack = marked;
        sample->gc = sample->gc_inferred = true;
    }
}
