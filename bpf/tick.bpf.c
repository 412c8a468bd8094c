/* The tick: each one that hits a target ends as a sample or as a count under a reason. */

#include "bpf/common.h"

enum {
    /* More than this is the hypervisor's doing, not a walk's. */
    MAX_CHARGE_NS = 2000000,
    DEBT_LIMIT_PERIODS = 8,
};

/* The kernel drops ticks without a word: when it throttles the event, when the interrupt comes
 * late, and while another BPF program is running. If this thread has kept the CPU since the timer
 * last fired, every due time in between was one of its ticks. */
static inline void count_skipped(struct thread_memo *memo, uint64_t now_ns, uint64_t timer_ns)
{
    struct task_struct *task = bpf_get_current_task_btf();
    uint64_t switches = task->nvcsw + task->nivcsw;
    if (memo->switches != switches) {
        memo->switches = switches;
        memo->last_due_ns[0] = memo->last_due_ns[1] = 0;
    }
    /* The two timers (capture/bpf/ticks.h) lie on either side of twice the mean period. */
    uint64_t *due_ns = &memo->last_due_ns[timer_ns > 2 * controls.period_ns ? 1 : 0];
    uint64_t periods = *due_ns && timer_ns ? (now_ns - *due_ns) / timer_ns : 0;
    *due_ns = periods ? *due_ns + periods * timer_ns : now_ns;
    if (periods > 1)
        count_losses(LOSS_SKIPPED_BY_KERNEL, periods - 1);
}

/* A handler that takes most of its period starves the CPU. Each nanosecond spent here has to be
 * matched by one spent elsewhere. */
static inline bool can_afford(struct scratch *scratch)
{
    uint64_t passed_ns = scratch->now.time_ns - scratch->last_tick_ns;
    scratch->last_tick_ns = scratch->now.time_ns;
    scratch->debt_ns = scratch->debt_ns > passed_ns ? scratch->debt_ns - passed_ns : 0;
    return scratch->debt_ns <= DEBT_LIMIT_PERIODS * controls.period_ns;
}

static inline void charge(struct scratch *scratch)
{
    uint64_t spent_ns = bpf_ktime_get_ns() - scratch->now.time_ns;
    scratch->debt_ns += 2 * (spent_ns < MAX_CHARGE_NS ? spent_ns : MAX_CHARGE_NS);
}

/* "Not Python" is never final: dlopen can bring an interpreter in at any time. */
static inline void report_new_mappings(struct target *target, const struct record *now)
{
    uint64_t code_pages = bpf_get_current_task_btf()->mm->exec_vm;
    if (!code_pages || code_pages == target->code_pages)
        return;
    struct record record = *now;
    record.type = RECORD_NEW_MAPPINGS;
    if (send(&record, sizeof(record), true))
        target->code_pages = code_pages;
}

/* Returns the frame that set off the collection that this thread is running, if any. Where nothing
 * says whose collection it is, it leaves the question to the loader. */
static inline remote_addr find_gc_frame(const struct scratch *scratch, const struct target *target,
                                        const struct runtime *runtime, struct sample_record *sample)
{
    remote_addr flag = gc_flag_address(runtime, scratch->thread.interp);
    if (!gc_is_collecting(CURRENT_MEMORY, flag))
        return 0;
    if (target->gc_collector && target->gc_flag == flag)
        return target->gc_collector == scratch->now.tid ? target->gc_frame : 0;
    if (layout_has(runtime->layout.gc_frame))
        return gc_trigger_frame(CURRENT_MEMORY, &runtime->layout, scratch->thread.interp);

    uint32_t counts[GC_GENERATIONS] = {};
    if (sample->flags & SAMPLE_GIL) {
        gc_read_counts(CURRENT_MEMORY, runtime, flag, counts);
        sample->collection = counts[0] + counts[1] + counts[2];
        sample->flags |= SAMPLE_GC_UNSURE;
    }
    return 0;
}

static inline int take_sample(struct scratch *scratch, struct target *target,
                              struct thread_memo *memo, uint64_t pc)
{
    const struct runtime *runtime = bpf_map_lookup_elem(&runtimes, &scratch->now.image);
    if (!runtime || !find_thread(scratch, runtime, memo)) {
        report_new_mappings(target, &scratch->now);
        return runtime ? LOSS_NO_PYTHON_FRAMES : LOSS_NO_INTERPRETER;
    }

    struct sample_record sample = {.head = scratch->now, .duration_ns = controls.period_ns};
    if (py_thread_holds_gil(CURRENT_MEMORY, runtime, &scratch->thread))
        sample.flags |= SAMPLE_GIL;
    else if (settings.gil_only)
        return LOSS_WITHOUT_GIL;

    remote_addr gc_frame = find_gc_frame(scratch, target, runtime, &sample);
    int outcome = take_stack(scratch, runtime, memo, gc_frame);
    if (outcome != STACK_TAKEN)
        return outcome;

    sample.stack = scratch->stack.id;
    sample.flags |= (scratch->in_gc ? SAMPLE_GC : 0) | (scratch->truncated ? SAMPLE_TRUNCATED : 0);
    if (is_kernel_address(pc))
        sample.flags |= SAMPLE_IN_KERNEL;
    else if (pc >= runtime->text_start && pc < runtime->text_end)
        sample.flags |= SAMPLE_IN_INTERPRETER;
    return send(&sample, sizeof(sample), false) ? STACK_TAKEN : LOSS_BUFFER_FULL;
}

SEC("perf_event")
int on_tick(struct perf_context *context)
{
    struct record now = {.type = RECORD_SAMPLE};
    struct target *target = current_target(&now);
    if (!target || !now.image)
        return 0;
    struct scratch *scratch = enter_target(&now);
    struct thread_memo *memo = current_memo(now.image);
    if (!scratch || !memo) {
        count_losses(LOSS_NO_THREAD_STORAGE, 1);
        return 0;
    }

    count_skipped(memo, now.time_ns, context->sample_period);
    int outcome = LOSS_TOO_COSTLY;
    if (can_afford(scratch)) {
        outcome = take_sample(scratch, target, memo, context->registers[REGISTER_PC]);
        charge(scratch);
    }
    if (outcome != STACK_TAKEN)
        count_losses(outcome, 1);
    return 0;
}
