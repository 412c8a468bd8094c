#include "output/call_graph.h"

#include "base/containers.h"
#include "output/roots.h"

struct step {
    function_id function;
    int32_t line;
};

struct builder {
    struct call_graph *graph;
    struct arc *arcs; /* stb_ds hash map */
    size_t visit;     /* tells one stack from the next */
};

static struct arc *visit_arc(struct builder *builder, struct step from, function_id callee,
                             struct total total)
{
    struct arc blank = {.key = {from.function, from.line, callee}};
    struct arc *arc = hmgetp_null(builder->arcs, blank.key);
    if (!arc) {
        hmputs(builder->arcs, blank);
        arc = hmgetp(builder->arcs, blank.key);
    }
    if (arc->last_visit != builder->visit)
        total_add(&arc->total, total);
    arc->last_visit = builder->visit;
    return arc;
}

/* `path` is an stb_ds array, root first. */
static void add_path(struct builder *builder, const struct step *path, struct total total)
{
    struct graph_function *functions = builder->graph->functions;
    size_t top = arrlenu(path) - 1;
    builder->visit++;
    for (size_t i = 0; i <= top; i++) {
        struct graph_function *function = &functions[path[i].function];
        bool is_outermost = function->last_visit != builder->visit;
        function->last_visit = builder->visit;
        if (is_outermost)
            total_add(&function->cumulative, total);
        if (i == 0)
            continue;
        struct arc *arc = visit_arc(builder, path[i - 1], path[i].function, total);
        arc->outermost += is_outermost ? total.weight : 0;
        arc->own += i == top ? total.weight : 0;
    }
    total_add(&functions[path[top].function].own, total);
    visit_arc(builder, path[top], 0, total);
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_caller(const void *left, const void *right)
{
    const struct arc_key *a = left, *b = right;
    if (a->caller != b->caller)
        return compare(a->caller, b->caller);
    return a->line != b->line ? compare(a->line, b->line) : compare(a->callee, b->callee);
}

static int by_callee(const void *left, const void *right)
{
    const struct arc_key *a = left, *b = right;
    return a->callee != b->callee ? compare(a->callee, b->callee) : by_caller(a, b);
}

struct call_graph *call_graph_new(const struct profile *profile, struct output_options options,
                                  enum arc_order order)
{
    struct call_graph *graph = xalloc(sizeof(*graph));
    graph->tables = tables_new();
    graph->root = tables_add_marker(graph->tables, CALL_GRAPH_ROOT);
    AUTO(heap) function_id *of_frame = functions_add_frames(graph->tables, profile->tables);
    AUTO(heap) stack_id *roots = roots_add(graph->tables, profile, options);
    graph->functions = xalloc(tables_frame_count(graph->tables) * sizeof(*graph->functions));

    struct builder builder = {.graph = graph};
    AUTO(array) frame_id *frames = NULL;
    AUTO(array) struct step *path = NULL;
    arrput(path, ((struct step){graph->root, 0}));
    for (size_t i = 0; i < hmlenu(profile->tallies); i++) {
        const struct tally *tally = &profile->tallies[i];
        if (tally->total.weight <= 0)
            continue;
        arrsetlen(path, 1);
        tables_stack_frames(graph->tables, roots[tally->key.thread], &frames);
        for (size_t depth = 0; depth < arrlenu(frames); depth++)
            arrput(path, ((struct step){frames[depth], 0}));
        tables_stack_frames(profile->tables, tally->key.stack, &frames);
        for (size_t depth = 0; depth < arrlenu(frames); depth++) {
            int32_t line = MAX(tables_frame(profile->tables, frames[depth]).line, 0);
            arrput(path,
                   ((struct step){of_frame[frames[depth]], order == ARCS_BY_CALLEE ? 0 : line}));
        }
        add_path(&builder, path, tally->total);
    }

    for (size_t i = 0; i < hmlenu(builder.arcs); i++)
        arrput(graph->arcs, builder.arcs[i]);
    hmfree(builder.arcs);
    if (graph->arcs)
        qsort(graph->arcs, arrlenu(graph->arcs), sizeof(*graph->arcs),
              order == ARCS_BY_CALLEE ? by_callee : by_caller);
    return graph;
}

void call_graph_free(struct call_graph *graph)
{
    if (!graph)
        return;
    tables_free(graph->tables);
    free(graph->functions);
    arrfree(graph->arcs);
    free(graph);
}
