#include "os/image_budget.h"

#include "base/containers.h"
#include "os/clock.h"

enum {
    TIME_SHARE = 10,
};

void image_budget_begin(struct image_budget *budget)
{
    uint64_t now_ns = clock_monotonic_ns();
    budget->spent_ns -= MIN(budget->spent_ns, (now_ns - budget->begun_ns) / TIME_SHARE);
    budget->begun_ns = now_ns;
    budget->charged_until = clock();
    budget->has_cut_search = false;
}

static void charge(struct image_budget *budget)
{
    clock_t now = clock();
    if (now > budget->charged_until)
        budget->spent_ns += (uint64_t)(now - budget->charged_until) * (NS_PER_S / CLOCKS_PER_SEC);
    budget->charged_until = now;
}

bool image_budget_allows(struct image_budget *budget)
{
    charge(budget);
    budget->has_cut_search = budget->spent_ns >= IMAGE_BUDGET_NS;
    return !budget->has_cut_search;
}

struct error *image_budget_end(struct image_budget *budget, int pid)
{
    charge(budget);
    if (!budget->has_cut_search)
        return NULL;
    return error_new(ERROR_UNSUPPORTED,
                     "cannot find CPython in process %d: its libraries take over %d s to search. "
                     "If it is an ordinary program, report this.",
                     pid, (int)(IMAGE_BUDGET_NS / NS_PER_S));
}
