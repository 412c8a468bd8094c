#include "os/image_budget.h"

#include "os/clock.h"

void image_budget_begin(struct image_budget *budget)
{
    budget->begun_ns = clock_monotonic_ns();
    budget->charged_until_ns = clock_cpu_ns();
    budget->has_cut_search = false;
}

static void charge(struct image_budget *budget)
{
    uint64_t cpu_ns = clock_cpu_ns();
    if (cpu_ns > budget->charged_until_ns)
        token_bucket_charge(&budget->bucket, budget->begun_ns,
                            IMAGE_TIME_SHARE * (cpu_ns - budget->charged_until_ns));
    budget->charged_until_ns = cpu_ns;
}

bool image_budget_allows(struct image_budget *budget)
{
    charge(budget);
    budget->has_cut_search = token_bucket_used_ns(&budget->bucket, budget->begun_ns) >=
                             IMAGE_TIME_SHARE * IMAGE_BUDGET_NS;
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
