/* Ranges of addresses, each with a value, in an stb_ds array. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct extent {
    uint32_t start;
    uint32_t size_bytes;
    uint64_t value;
};

/* Leaves out a range that is empty, or that no offset can be in. */
void extents_add(struct extent **extents, uint64_t start, uint64_t size_bytes, uint64_t value);
void extents_sort(struct extent *extents);

/* Of the ranges that start last at or before `offset`, the longest; NULL unless it covers `offset`.
 * Any others with its start lie just before it. */
const struct extent *extents_find(const struct extent *extents, uint32_t offset);
