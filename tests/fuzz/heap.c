#include "heap.h"

#include "cpython/layouts.h"

enum {
    MAX_READ_BYTES = 1 << 16,
    /* Lists that loop are followed far, which is slow. So the memory of most inputs goes away
     * early, and only those of some sizes show that each walk ends by itself. */
    USUAL_READS = 1 << 12,
    PATIENT_SIZES = 61,
};

struct heap {
    struct memory memory;
    struct heap_word *words; /* by address */
    size_t count;
    uint64_t reads_left;
};

static bool heap_read(struct memory *memory, remote_addr from, void *to, size_t size_bytes)
{
    struct heap *heap = (struct heap *)memory;
    if (from < 4096 || from >> 47 || size_bytes > MAX_READ_BYTES || !heap->reads_left)
        return false;
    heap->reads_left--;
    if (size_bytes)
        memset(to, 0, size_bytes);
    int64_t start = (uint32_t)from, end = start + (int64_t)size_bytes;
    size_t low = 0;
    for (size_t high = heap->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (heap->words[middle].address + 8LL <= start)
            low = middle + 1;
        else
            high = middle;
    }
    for (; size_bytes && low < heap->count && heap->words[low].address < end; low++) {
        int64_t at = heap->words[low].address, first = MAX(at, start);
        uint64_t value = heap->words[low].value >> 8 * (first - at);
        memcpy((char *)to + (first - start), &value, (size_t)(MIN(at + 8, end) - first));
    }
    return true;
}

static int by_address(const void *a, const void *b)
{
    uint32_t first = ((const struct heap_word *)a)->address;
    uint32_t second = ((const struct heap_word *)b)->address;
    return (first > second) - (first < second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct heap_head head;
    if (size_bytes < sizeof(head))
        return 0;
    memcpy(&head, data, sizeof(head));
    AUTO(heap) struct heap_word *words = xalloc(size_bytes);
    memcpy(words, data + sizeof(head), size_bytes - sizeof(head));
    struct heap heap = {.memory.read = heap_read,
                        .words = words,
                        .count = (size_bytes - sizeof(head)) / sizeof(*words),
                        .reads_left = size_bytes % PATIENT_SIZES ? USUAL_READS : UINT64_MAX};
    qsort(words, heap.count, sizeof(*words), by_address);

    struct runtime runtime = {
        .interpreters = head.interpreters,
        .gil = head.gil,
        .gc_flag = head.gc_flag,
        .gc_stats = head.gc_stats,
        .version = {3, head.minor, head.patch, .free_threaded = head.free_threaded & 1},
    };
    AUTO(error)
    struct error *refusal = layout_for(&runtime.version, &heap.memory, head.base, &runtime.layout);
    if (!refusal)
        explore(&heap.memory, &runtime, &(struct heap_hints){0});
    return 0;
}
