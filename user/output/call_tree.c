#include "output/call_tree.h"

#include <string.h>

#include "base/containers.h"
#include "output/label.h"
#include "output/roots.h"

/* The tree's tables hold frames that are only a kind, a label and a file, so that interning merges
 * the stacks that look alike. */
static frame_id add_labelled(struct tables *tables, enum frame_kind kind, char *owned_label,
                             const char *file)
{
    AUTO(heap) char *label = owned_label;
    struct frame frame = {
        .kind = kind,
        .name = tables_add_string(tables, label),
        .file = tables_add_string(tables, file),
    };
    return tables_add_frame(tables, frame);
}

/* Returns the weight of each stack that it adds to `tables`, as an stb_ds array. */
static int64_t *merge_stacks(struct tables *tables, const struct profile *profile,
                             struct output_options options)
{
    const struct tables *from = profile->tables;
    AUTO(heap) frame_id *labelled = xalloc(tables_frame_count(from) * sizeof(*labelled));
    for (frame_id id = 1; id < tables_frame_count(from); id++) {
        struct frame frame = tables_frame(from, id);
        labelled[id] = add_labelled(tables, frame.kind, label_frame(from, frame),
                                    tables_string(from, frame.file));
    }

    AUTO(heap) stack_id *roots = roots_add(tables, profile, options);
    int64_t *weights = NULL;
    arrput(weights, 0);
    AUTO(array) frame_id *frames = NULL;
    for (size_t i = 0; i < hmlenu(profile->tallies); i++) {
        const struct tally *tally = &profile->tallies[i];
        stack_id stack = roots[tally->key.thread];
        tables_stack_frames(from, tally->key.stack, &frames);
        for (size_t at = 0; at < arrlenu(frames); at++)
            stack = tables_add_stack(tables, stack, labelled[frames[at]]);
        while (arrlenu(weights) <= stack)
            arrput(weights, 0);
        weights[stack] += tally->total.weight;
    }
    while (arrlenu(weights) < tables_stack_count(tables))
        arrput(weights, 0);
    return weights;
}

struct call {
    stack_id caller;
    stack_id callee;
    const char *label;
};

static int by_caller_then_label(const void *left, const void *right)
{
    const struct call *a = left, *b = right;
    if (a->caller != b->caller)
        return a->caller < b->caller ? -1 : 1;
    return strcmp(a->label, b->label);
}

/* Returns each stack's place among the nodes. Stacks can be thousands deep, so nothing recurses:
 * a caller's id is lower than its callees', and that order is enough. */
static uint32_t *place_stacks(const struct tables *tables)
{
    size_t count = tables_stack_count(tables);
    AUTO(heap) struct call *calls = xalloc(count * sizeof(*calls));
    AUTO(heap) uint32_t *descendants = xalloc(count * sizeof(*descendants));
    for (stack_id id = (stack_id)count - 1; id; id--) {
        struct stack stack = tables_stack(tables, id);
        const char *label = tables_string(tables, tables_frame(tables, stack.frame).name);
        calls[id - 1] = (struct call){stack.caller, id, label};
        descendants[stack.caller] += descendants[id] + 1;
    }
    qsort(calls, count - 1, sizeof(*calls), by_caller_then_label);

    uint32_t *places = xalloc(count * sizeof(*places));
    uint32_t next = 1;
    for (size_t i = 0; i < count - 1; i++) {
        if (i && calls[i].caller != calls[i - 1].caller)
            next = places[calls[i].caller] + 1;
        places[calls[i].callee] = next;
        next += descendants[calls[i].callee] + 1;
    }
    return places;
}

/* Each node's `own` comes in as a weight. */
static void count_samples(struct call_node *nodes, uint64_t period_ns)
{
    uint64_t remainder = period_ns / 2;
    uint64_t start = 0;
    for (struct call_node *node = nodes; node < nodes + arrlen(nodes); node++) {
        remainder += node->own;
        node->total = node->own = remainder / period_ns;
        remainder %= period_ns;
        node->start = start;
        start += node->own;
    }
}

struct call_tree *call_tree_new(const struct profile *profile, struct output_options options)
{
    struct call_tree *tree = xalloc(sizeof(*tree));
    struct tables *tables = tree->tables = tables_new();
    AUTO(array) int64_t *weights = merge_stacks(tables, profile, options);
    AUTO(heap) uint32_t *places = place_stacks(tables);

    size_t count = tables_stack_count(tables);
    arrput(tree->nodes, ((struct call_node){.label = "all", .file = "", .kind = FRAME_MARKER}));
    arrsetlen(tree->nodes, count);
    struct call_node *nodes = tree->nodes;
    for (stack_id id = 1; id < count; id++) {
        struct stack stack = tables_stack(tables, id);
        struct frame frame = tables_frame(tables, stack.frame);
        nodes[places[id]] = (struct call_node){
            .label = tables_string(tables, frame.name),
            .file = tables_string(tables, frame.file),
            .kind = frame.kind,
            .depth = nodes[places[stack.caller]].depth + 1,
            .own = (uint64_t)MAX(weights[id], 0),
        };
    }
    count_samples(nodes, profile->start.mode == MODE_MEMORY ? 1 : MAX(profile->start.period_ns, 1));
    for (stack_id id = (stack_id)count - 1; id; id--)
        nodes[places[tables_stack(tables, id).caller]].total += nodes[places[id]].total;
    return tree;
}

void call_tree_free(struct call_tree *tree)
{
    if (!tree)
        return;
    arrfree(tree->nodes);
    tables_free(tree->tables);
    free(tree);
}
