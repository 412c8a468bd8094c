/* A hardware watchpoint on the collector's flag, which shows which thread raises it and where. */

#include "bpf/common.h"

SEC("perf_event")
int on_gc_flag(struct perf_context *context)
{
    struct record now = {};
    struct target *target = current_target(&now);
    if (!target)
        return 0;
    remote_addr flag = context->address;
    if (!gc_is_collecting(CURRENT_MEMORY, flag)) {
        target->gc_collector = 0;
        return 0;
    }
    /* A compare-and-swap that fails counts as a write. */
    if (target->gc_collector)
        return 0;

    struct scratch *scratch = enter_target(&now);
    struct thread_memo *memo = current_memo(now.image);
    const struct runtime *runtime = bpf_map_lookup_elem(&runtimes, &now.image);
    if (!scratch || !memo || !runtime)
        return 0;
    target->gc_frame = find_thread(scratch, runtime, memo) ? scratch->thread.frame : GC_BELOW_ROOT;
    target->gc_flag = flag;
    target->gc_collector = now.tid;
    return 0;
}
