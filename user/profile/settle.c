#include "profile/settle.h"

#include <stdlib.h>

#include "base/containers.h"

enum {
    /* Finding the nearest takes quadratic time. After this many looks, the last will do. */
    MAX_COMPARISONS = 1 << 26,
};

/* One line of a function, or all of them, as called from one stack. Hashed by its bytes. */
struct scope {
    stack_id caller;
    struct frame frame;
};

struct ledger {
    struct scope key;
    int64_t **growth; /* stb_ds array */
};

static struct scope scope_of(const struct tables *tables, stack_id id, bool whole_function)
{
    struct stack stack = tables_stack(tables, id);
    /* What a collection or C code frees counts for the Python frame below. */
    while (stack.caller && tables_frame(tables, stack.frame).kind != FRAME_PYTHON)
        stack = tables_stack(tables, stack.caller);
    struct scope scope = {stack.caller, tables_frame(tables, stack.frame)};
    if (whole_function)
        scope.frame.line = 0;
    return scope;
}

/* The growth that is nearest in size is the likeliest to be what was freed. */
static void cancel(int64_t *freed, int64_t **growth, size_t *comparisons)
{
    while (*freed < 0) {
        while (arrlen(growth) && *arrlast(growth) <= 0)
            (void)arrpop(growth);
        size_t first = *comparisons < MAX_COMPARISONS ? 0 : MAX(arrlenu(growth), 1) - 1;
        *comparisons += arrlenu(growth) - first;
        int64_t *nearest = NULL;
        for (size_t i = first; i < arrlenu(growth); i++)
            if (*growth[i] > 0 &&
                (!nearest || llabs(*growth[i] + *freed) < llabs(*nearest + *freed)))
                nearest = growth[i];
        if (!nearest)
            return;
        int64_t bytes = MIN(*nearest, -*freed);
        *nearest -= bytes;
        *freed += bytes;
    }
}

static void settle_within(struct profile *profile, bool whole_function)
{
    const struct tables *tables = profile->tables;
    struct tally *first = profile->tallies, *end = first + hmlen(profile->tallies);
    struct ledger *ledgers = NULL;
    for (const struct tally *tally = first; tally < end; tally++) {
        struct ledger ledger = {scope_of(tables, tally->key.stack, whole_function), NULL};
        if (tally->total.weight < 0)
            hmputs(ledgers, ledger);
    }
    for (struct tally *tally = first; tally < end; tally++)
        for (stack_id id = tally->key.stack; id && tally->total.weight > 0;) {
            struct scope scope = scope_of(tables, id, whole_function);
            struct ledger *ledger = hmgetp_null(ledgers, scope);
            if (ledger)
                arrput(ledger->growth, &tally->total.weight);
            id = scope.caller;
        }
    size_t comparisons = 0;
    for (struct tally *tally = first; tally < end; tally++) {
        struct scope scope = scope_of(tables, tally->key.stack, whole_function);
        if (tally->total.weight < 0)
            cancel(&tally->total.weight, hmgetp(ledgers, scope)->growth, &comparisons);
    }
    for (size_t i = 0; i < hmlenu(ledgers); i++)
        arrfree(ledgers[i].growth);
    hmfree(ledgers);
}

int64_t settle_frees(struct profile *profile)
{
    if (!profile->tallies)
        return 0;
    settle_within(profile, false);
    settle_within(profile, true);
    int64_t growth_bytes = 0;
    for (size_t i = 0; i < hmlenu(profile->tallies); i++)
        growth_bytes += MAX(profile->tallies[i].total.weight, 0);
    return growth_bytes;
}
