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

/* How many collections of each generation have ended. */
static inline bool gc_read_counts(struct memory *memory, const struct runtime *runtime,
                                  remote_addr flag, uint32_t counts[GC_GENERATIONS])
{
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
