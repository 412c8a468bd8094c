#include "native/symbols/extents.h"

#include "base/containers.h"

void extents_add(struct extent **extents, uint64_t start, uint64_t size_bytes, uint64_t value)
{
    /* Linkers move what they discard to address 0. */
    if (start && start <= UINT32_MAX && size_bytes && size_bytes <= UINT32_MAX - start)
        arrput(*extents, ((struct extent){(uint32_t)start, (uint32_t)size_bytes, value}));
}

static int by_start_then_size(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->size_bytes > b->size_bytes) - (a->size_bytes < b->size_bytes);
}

void extents_sort(struct extent *extents)
{
    if (extents)
        qsort(extents, arrlenu(extents), sizeof(*extents), by_start_then_size);
}

const struct extent *extents_find(const struct extent *extents, uint32_t offset)
{
    size_t begun = COUNT_UP_TO(extents, arrlenu(extents), start, offset);
    const struct extent *last = begun ? &extents[begun - 1] : NULL;
    return last && offset - last->start < last->size_bytes ? last : NULL;
}
