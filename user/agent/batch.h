/* The samples of one interval, added up, and sorted by service. */
#pragma once

#include "agent/cast.h"
#include "profile/profile.h"

/* The processes that have the same resource. */
struct service {
    char *key;
    struct pair *resource;
    uint32_t *tallies; /* stb_ds array of indexes of the profile's; filled by batch_end() */
    bool has_run;      /* one of them is of time on a CPU */
};

/* Only batch.c writes to this. */
struct batch {
    struct profile *profile;
    struct service *services; /* stb_ds hash map */
    struct cast *cast;
    struct excerpt *excerpt; /* NULL after the end */
    uint32_t *service_of;    /* stb_ds array by the profile's process_id: an index, plus 1 */
};

struct batch *batch_new(struct cast *cast, uint64_t time_ns);
void batch_take(struct batch *batch, const struct event *event);
void batch_end(struct batch *batch, uint64_t time_ns);
void batch_free(struct batch *batch);
DEFINE_AUTO(batch)

/* Stores keep wall time and CPU time apart, so wall mode gives a service one profile of each. */
enum measure {
    MEASURE_CPU,
    MEASURE_WALL,
    MEASURE_COUNT,
};

static inline bool batch_has(const struct batch *batch, const struct service *service,
                             enum measure measure)
{
    return measure == MEASURE_WALL ? batch->profile->start.mode == MODE_WALL : service->has_run;
}

static inline bool measure_counts(enum measure measure, const struct tally *tally)
{
    return measure == MEASURE_WALL || tally->key.state == STATE_RUNNING;
}
