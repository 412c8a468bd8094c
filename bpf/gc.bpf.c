/* A hardware watchpoint on the collector's flag gives both edges of each collection, the thread
 * that runs it, and the stack that set it off. */

#include "bpf/common.h"

__noinline int read_gc_counts(const struct runtime *runtime, uint64_t flag, struct gc_counts *out)
{
    return runtime && out && gc_read_counts(CURRENT_MEMORY, runtime, flag, out->of);
}

static inline void begin_collection(struct scratch *scratch, const struct runtime *runtime,
                                    struct collection *collection, remote_addr flag)
{
    struct thread_memo *memo = task_memo(bpf_get_current_task_btf(), scratch->now.image);
    if (!memo)
        return;
    collection->frame = GC_BELOW_ROOT;
    collection->stack = 0;
    if (find_thread(scratch, runtime, memo)) {
        collection->frame = scratch->thread.frame;
        bool taken = take_stack(scratch, runtime, memo, 0) == STACK_TAKEN;
        collection->stack = taken ? scratch->stack.id : STACK_UNKNOWN;
        announce_thread(scratch, memo);
    }
    read_gc_counts(runtime, flag, &collection->counts);
    collection->flag = flag;
    collection->watch_serial = controls.watch_serial;
    collection->start_ns = scratch->now.time_ns;
    collection->collector = scratch->now.tid;
}

/* The generation is the one whose count rose. The flag also goes up while the collector decides
 * that there is nothing to do. */
static inline void end_collection(const struct record *now, const struct runtime *runtime,
                                  struct collection *collection)
{
    struct gc_counts counts = {};
    struct gc_record record = {.head = *now, .stack = collection->stack, .generation = -1};
    bool counted = read_gc_counts(runtime, collection->flag, &counts);
    for (int generation = 0; counted && generation < GC_GENERATIONS; generation++)
        if (counts.of[generation] != collection->counts.of[generation])
            record.generation = generation;
    record.head.time_ns = collection->start_ns;
    record.duration_ns = now->time_ns - collection->start_ns;
    if (!counted || record.generation >= 0)
        send(&record, sizeof(record), false);
}

__noinline int on_gc_flag(uint64_t flag)
{
    struct record now = {.type = RECORD_GC};
    struct target *target = current_target(&now);
    const struct runtime *runtime =
        target && target->announced ? bpf_map_lookup_elem(&runtimes, &now.image) : NULL;
    struct scratch *scratch = runtime ? enter_target(target, &now) : NULL;
    if (!scratch)
        return 0;

    /* A compare-and-swap that fails counts as a write too, so not every hit is an edge. */
    if (gc_is_collecting(CURRENT_MEMORY, flag)) {
        if (!watched_collector(target))
            begin_collection(scratch, runtime, &target->gc, flag);
    } else {
        if (watched_collector(target) == now.tid)
            end_collection(&now, runtime, &target->gc);
        /* Py_Finalize always collects with no frame on the stack. */
        if (watched_collector(target) && target->gc.frame == GC_BELOW_ROOT)
            target->lives++;
        target->gc.collector = 0;
    }
    return 0;
}
