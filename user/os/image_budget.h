/* Rate-limits the search of one process's images. A target can list tens of thousands that are each
 * costly to probe, and the search is repeated until it finds CPython.
 *
 * The cost is our CPU time (on Windows, all time), so a slow disk or a busy machine uses none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/token_bucket.h"
#include "base/units.h"

#define IMAGE_BUDGET_NS (5 * NS_PER_S)

enum {
    IMAGE_TIME_SHARE = 10, /* past the burst, searches get one part in this many of the time */
};

/* Zero it to start. */
struct image_budget {
    struct token_bucket bucket;
    uint64_t begun_ns;         /* of the last search; the bucket does not refill during one */
    uint64_t charged_until_ns; /* by clock_cpu_ns() */
    bool has_cut_search;
};

/* Call it before each search. */
void image_budget_begin(struct image_budget *budget);

/* Whether one more image may be probed. */
bool image_budget_allows(struct image_budget *budget);

/* Returns an error if the search was cut short. */
struct error *image_budget_end(struct image_budget *budget, int pid);
