/* Quantiles of any number of durations, to within 0.6%, in fixed memory. Starts zeroed. */
#pragma once

#include <stdint.h>

enum {
    HISTOGRAM_STEPS_PER_DOUBLING = 64,
    HISTOGRAM_DOUBLINGS = 42, /* over an hour */
};

struct histogram {
    uint64_t count;
    uint64_t total_ns;
    uint64_t longest_ns;
    uint64_t buckets[HISTOGRAM_DOUBLINGS * HISTOGRAM_STEPS_PER_DOUBLING];
};

void histogram_add(struct histogram *histogram, uint64_t duration_ns);

/* The least duration that `percent` of them do not exceed; 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
