#include "profile/histogram.h"

#include <math.h>

#include "base/containers.h"

void histogram_add(struct histogram *histogram, uint64_t duration_ns)
{
    size_t bucket = (size_t)(log2((double)MAX(duration_ns, 1)) * HISTOGRAM_STEPS_PER_DOUBLING);
    histogram->buckets[MIN(bucket, COUNT_OF(histogram->buckets) - 1)]++;
    histogram->count++;
    histogram->total_ns += duration_ns;
    histogram->longest_ns = MAX(histogram->longest_ns, duration_ns);
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
    uint64_t rank = (histogram->count * percent + 99) / 100;
    if (rank >= histogram->count)
        return histogram->longest_ns;
    size_t bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; seen < rank;)
        seen += histogram->buckets[++bucket];
    uint64_t middle_ns = (uint64_t)exp2(((double)bucket + 0.5) / HISTOGRAM_STEPS_PER_DOUBLING);
    return MIN(middle_ns, histogram->longest_ns);
}
