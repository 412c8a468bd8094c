/* The state of the cycle collector. Shared with the BPF programs, so it needs no libc. */
#pragma once

#include "cpython/layout.h"
#include "os/memory.h"

enum {
    GC_GENERATIONS = 3,
};

/* The address of `collecting`, an int, or 0 if it cannot be found. It is set for the length of a
 * collection, but a finalizer can hand the GIL to other threads meanwhile. */
static inline remote_addr gc_flag_address(const struct runtime *runtime, remote_addr interp)
{
    const struct layout *layout = &runtime->layout;
    return layout_has(layout->interp_gc) ? interp + layout->interp_gc + layout->gc_collecting
                                         : runtime->gc_flag;
}

static inline bool gc_is_collecting(struct memory *memory, remote_addr flag)
{
    int32_t collecting = 0;
    return flag && memory_read(memory, flag, &collecting, sizeof(collecting)) && collecting;
}

/* The frame that set the current collection off, where the build keeps it; else 0. */
static inline remote_addr gc_trigger_frame(struct memory *memory, const struct layout *layout,
                                           remote_addr interp)
{
    return layout_has(layout->gc_frame)
               ? memory_pointer(memory, interp + layout->interp_gc + layout->gc_frame)
               : 0;
}

/* Each generation has a ring of entries, and its index names the latest. */
static inline bool gc_read_history(struct memory *memory, const struct layout *layout,
                                   remote_addr flag, uint32_t counts[GC_GENERATIONS])
{
    remote_addr ring = memory_pointer(memory, flag - layout->gc_collecting + layout->gc_history);
    for (int i = 0; i < GC_GENERATIONS; i++) {
        remote_addr end = ring + (i ? layout->gc_history_old_size : layout->gc_history_young_size);
        uint64_t latest = (uint8_t)memory_pointer(memory, end - 8);
        remote_addr entry = ring + latest * layout->gc_history_entry_size;
        if (!memory_read(memory, entry + layout->gc_history_collections, &counts[i],
                         sizeof(*counts)))
            return false;
        ring = end;
    }
    return true;
}

/* How many collections of each generation have ended. */
static inline bool gc_read_counts(struct memory *memory, const struct runtime *runtime,
                                  remote_addr flag, uint32_t counts[GC_GENERATIONS])
{
    if (layout_has(runtime->layout.gc_history))
        return gc_read_history(memory, &runtime->layout, flag, counts);
    struct {
        uint64_t collections;
        uint64_t collected;
        uint64_t uncollectable;
    } stats[GC_GENERATIONS];
    remote_addr at =
        runtime->layout.gc_stats_precede_flag ? flag - sizeof(stats) : runtime->gc_stats;
    if (!at || !memory_read(memory, at, stats, sizeof(stats)))
        return false;
    for (int i = 0; i < GC_GENERATIONS; i++)
        counts[i] = (uint32_t)stats[i].collections;
    return true;
}
