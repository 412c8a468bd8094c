/* Facts about all stacks at once. Walking each stack down to its root would take their number times
 * their depth; these take a few passes. Each returns an array that the caller frees. */
#pragma once

#include "profile/profile.h"

/* The stacks on top of a stop's own are the stops after it, up to `end`. */
struct tour_stop {
    stack_id stack;
    uint32_t end;
};

/* A stop for each stack, depth first. Stop 0 is the empty stack. */
struct tour_stop *stack_tree_tour(const struct tables *tables);

/* Whether no stop below this one was asked about with the same `*covered`, which starts at 0. So
 * with one for each function, a tour meets only the outermost calls of a recursion. */
static inline bool stack_tree_is_outermost(const struct tour_stop *tour, uint32_t at,
                                           uint32_t *covered)
{
    if (at < *covered)
        return false;
    *covered = tour[at].end;
    return true;
}

/* Adds to each of `totals`, which is by stack_id, those of the stacks on top of it. */
void stack_tree_accumulate(const struct tables *tables, struct total *totals);

/* By stack_id: the stack up to its top Python frame, or else its root frame. */
stack_id *stack_tree_python_tops(const struct tables *tables);
