/* Who a task is, and how targets come and go: fork, exec and exit.
 *
 * Each backup (kernel_skips_programs()) must follow its program here, to be attached after it. */

#include "bpf/followed.h"
#include "bpf/loop.h"
#include "bpf/ring.h"
#include "bpf/targets.h"
#include "bpf/thread_ctx.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct settings settings = {};
struct controls controls = {};

enum {
    MAX_PID_LEVEL = 32,
    PF_EXITING = 0x4,
    PF_KTHREAD = 0x200000,
};

/* How deep our PID namespace is nested; 0 until a task in it has been seen. */
static uint32_t own_level;

static inline struct upid *upid_at(struct pid *pid, uint32_t level)
{
    return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
           (uint64_t)level * bpf_core_type_size(struct upid);
}

/* The id of `pid` at `level`, if the namespace there is ours; else 0. */
static inline uint32_t number_at(struct pid *pid, uint32_t level)
{
    if (!pid || level > BPF_CORE_READ(pid, level))
        return 0;
    struct upid *number = upid_at(pid, level);
    return BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace ? BPF_CORE_READ(number, nr)
                                                                        : 0;
}

static inline bool try_level(uint32_t index, uint64_t thread)
{
    struct pid *pid = (struct pid *)thread;
    if (number_at(pid, index + 1))
        own_level = index + 1;
    return own_level || index + 1 >= BPF_CORE_READ(pid, level);
}
DEFINE_LOOP(try_level, MAX_PID_LEVEL, uint64_t)

/* bpf_get_ns_current_pid_tgid() would fail for tasks in namespaces below ours. */
__noinline uint64_t identify_nested(uint64_t thread, uint64_t leader)
{
    if (!own_level)
        LOOP(try_level, MAX_PID_LEVEL, thread);
    uint32_t tid = own_level ? number_at((struct pid *)thread, own_level) : 0;
    uint64_t pid = tid ? number_at((struct pid *)leader, own_level) : 0;
    return pid << 32 | tid;
}

__noinline int is_current_a_target(void)
{
    struct record ids = {};
    return identify_task(current_task(), &ids) && bpf_map_lookup_elem(&targets, &ids.pid);
}

__noinline int add_thread_ctx(uint32_t tid, uint64_t start_ns)
{
    static struct thread_ctx blank; /* too large for the stack */
    struct thread_ctx *ctx = bpf_map_update_elem(&thread_ctx_table, &tid, &blank, BPF_ANY) == 0
                                 ? bpf_map_lookup_elem(&thread_ctx_table, &tid)
                                 : NULL;
    if (ctx)
        ctx->start_ns = start_ns;
    return ctx != NULL;
}

__noinline int send_thread(const struct scratch *scratch, struct thread_ctx *ctx)
{
    if (!BIND(scratch) || !BIND(ctx))
        return 0;
    struct thread_record record = {.head = scratch->now, .ident = scratch->thread.ident};
    record.head.type = RECORD_THREAD;
    ctx->announced = send(&record, sizeof(record), true);
    ctx->announced_ident = scratch->thread.ident;
    return 0;
}

/* The exec id is checked too, since it was read through a pointer into `targets`. */
__noinline int is_own_runtime(const struct scratch *scratch, const struct runtime *runtime)
{
    if (!BIND(scratch) || !BIND(runtime))
        return 0;
    uint32_t pid = scratch->now.pid;
    const struct target *target = bpf_map_lookup_elem(&targets, &pid);
    return target && target->exec_id == scratch->now.exec_id &&
           is_still_entry(&runtimes, scratch->now.exec_id, runtime);
}

static inline struct target new_target(struct task_struct *task, uint64_t time_ns)
{
    return (struct target){
        .exec_id = next_exec_id(), .since_ns = time_ns, .cgroups = cgroup_key(task)};
}

/* The id that a process has in its own, innermost, PID namespace. */
static inline uint32_t inner_pid(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    uint32_t level = BPF_CORE_READ(pid, level);
    return level == own_level ? 0 : BPF_CORE_READ(upid_at(pid, level), nr);
}

/* `task` shares the current task's memory, or has just been given a copy of it. */
static inline int send_process(struct task_struct *task, struct target *target, uint32_t pid)
{
    struct process_record *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);
    if (!record)
        return 0;
    record->head = (struct record){RECORD_PROCESS, target->exec_id, pid, pid, target->since_ns};
    record->sent_ns = monotonic_ns();
    struct record parent = {};
    identify_task(KERNEL_READ(task, group_leader, real_parent), &parent);
    record->ppid = parent.pid;
    record->ns_pid = inner_pid(task);
    record->cgroups = target->cgroups;

    uint32_t exec_id = target->exec_id; /* Linux 6.1 wants a key on the stack */
    const struct runtime *runtime = bpf_map_lookup_elem(&runtimes, &exec_id);
    if (!runtime || bpf_probe_read_kernel(&record->runtime, sizeof(*runtime), runtime) != 0 ||
        bpf_map_lookup_elem(&runtimes, &exec_id) != runtime)
        record->runtime.interpreters = record->runtime.text_end = 0;

    remote_addr command = KERNEL_READ(task, mm, arg_start);
    uint64_t size_bytes = KERNEL_READ(task, mm, arg_end) - command;
    barrier_var(size_bytes);
    if (size_bytes > sizeof(record->command))
        size_bytes = sizeof(record->command);
    bool read = memory_read(CURRENT_MEMORY, command, record->command, size_bytes);
    record->command_bytes = read ? size_bytes : 0;

    bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
    target->announced = true;
    return 1;
}

__noinline int announce_process(struct target *target, uint32_t pid)
{
    return BIND(target) && send_process(current_task(), target, pid);
}

/* A thread that has begun to exit may be past on_exit(), and its entry would then outlive it. */
__noinline int admit_current(uint32_t pid)
{
    struct task_struct *task = current_task();
    if (controls.has_stopped || KERNEL_READ(task, flags) & (PF_EXITING | PF_KTHREAD))
        return 0;
    struct target target = new_target(task, monotonic_ns());
    return bpf_map_update_elem(&targets, &pid, &target, BPF_NOEXIST) == 0;
}

static inline void forget_exec_id(uint32_t exec_id)
{
    bpf_map_delete_elem(&runtimes, &exec_id);
    bpf_map_delete_elem(&ignored, &exec_id);
    bpf_map_delete_elem(&code_maps, &exec_id);
}

/* No program may be using the exec id `to` yet. Where the source has been replaced meanwhile
 * (is_still_entry()), the copy is taken back, and user space probes the new exec generation itself.
 */
static inline bool copy_entry(void *map, const uint32_t *from, const uint32_t *to)
{
    const void *value = bpf_map_lookup_elem(map, from);
    if (!value || bpf_map_update_elem(map, to, value, BPF_NOEXIST) != 0)
        return false;
    if (bpf_map_lookup_elem(map, from) == value)
        return true;
    bpf_map_delete_elem(map, to);
    return false;
}

static inline bool copy_runtime(uint32_t from_exec_id, uint32_t to_exec_id)
{
    copy_entry(&code_maps, &from_exec_id, &to_exec_id);
    return copy_entry(&runtimes, &from_exec_id, &to_exec_id);
}

__noinline int note_cgroup_move(struct target *target, uint64_t time_ns)
{
    if (!BIND(target))
        return 0;
    struct task_struct *task = current_task();
    if (!target->cgroups) { /* user space added it */
        target->cgroups = cgroup_key(task);
        return 0;
    }
    struct target moved = new_target(task, time_ns);
    copy_runtime(target->exec_id, moved.exec_id);
    forget_exec_id(target->exec_id);
    *target = moved;
    return 0;
}

/* On a whole host most processes end before any tick hits them, so user space is told only of those
 * that are hit. In a tree it is told of all, since it has to know when the last has gone. */
static inline int follow_fork(struct task_struct *task, bool is_backup)
{
    struct record parent = {};
    struct record child = {};
    if (KERNEL_READ(task, pid) != KERNEL_READ(task, tgid) || !current_target(&parent) ||
        !identify_task(task, &child))
        return 0;
    if (is_backup && (controls.targets_full || bpf_map_lookup_elem(&targets, &child.pid)))
        return 0;

    struct target fresh = new_target(task, parent.time_ns);
    fresh.learned = copy_runtime(parent.exec_id, fresh.exec_id);
    if (EXTRA(whole_host) && !fresh.learned)
        return 0;
    if (!EXTRA(whole_host))
        send_process(task, &fresh, child.pid);
    if (bpf_map_update_elem(&targets, &child.pid, &fresh, BPF_ANY) != 0) {
        forget_exec_id(fresh.exec_id);
        controls.targets_full = 1;
    }
    return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(uint64_t *arguments)
{
    return follow_fork((struct task_struct *)arguments[1], false);
}

SEC("tp_btf/sched_process_fork")
int on_fork_backup(uint64_t *arguments)
{
    return follow_fork((struct task_struct *)arguments[1], true);
}

/* An exec renames the task before it maps the new program, and reaches on_exec() only afterwards.
 * In between, user space would take what it sees for the old program's. */
static inline int begin_exec(void)
{
    struct task_struct *task = current_task();
    struct record now = {};
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the macro sets it for any real size
    struct target *target = KERNEL_READ_BITFIELD(task, in_execve) ? current_target(&now) : NULL;
    if (target)
        target->replacing = true;
    return 0;
}

SEC("raw_tp/task_rename")
int on_rename(void *context)
{
    return begin_exec();
}

SEC("raw_tp/task_rename")
int on_rename_backup(void *context)
{
    return begin_exec();
}

/* Not inline, so that the temporary takes no stack from adopt_runtime(). */
__noinline int reset_target(struct target *target, uint64_t time_ns)
{
    if (BIND(target))
        *target = new_target(current_task(), time_ns);
    return 0;
}

static inline int follow_exec(bool is_backup)
{
    struct record now = {};
    struct target *target = current_target(&now);
    if (!target || (is_backup && !target->replacing))
        return 0;
    bool was_announced = target->announced;
    forget_exec_id(target->exec_id);
    reset_target(target, now.time_ns);
    if (EXTRA(multi_process))
        adopt_runtime(target, target->exec_id, 0);
    if (was_announced || !EXTRA(whole_host))
        announce_process(target, now.pid);
    return 0;
}

SEC("raw_tp/sched_process_exec")
int on_exec(void *context)
{
    return follow_exec(false);
}

SEC("raw_tp/sched_process_exec")
int on_exec_backup(void *context)
{
    return follow_exec(true);
}

/* A thread that is born with timers of its own waits a whole period for each, so it goes without
 * one tick, or without its life's share of one. Returns whether it was such a thread. */
static inline bool count_first_period(struct task_struct *task, uint64_t now_ns)
{
    uint64_t since_ns = controls.thread_timers_ns;
    uint64_t born_ns = KERNEL_READ(task, start_time) + settings.clock_offset_ns;
    if (!since_ns || born_ns < since_ns)
        return false;
    count_losses(LOSS_SKIPPED_BY_KERNEL, now_ns % controls.period_ns < now_ns - born_ns);
    return true;
}

/* `ctx` may be NULL. */
static inline void end_thread(struct record *now, struct thread_ctx *ctx)
{
    ATOMIC_ADD(&controls.thread_exits, 1);
    /* More may follow, so user space must go back to the CPUs' timers at once. */
    bool is_urgent = count_first_period(current_task(), now->time_ns);
    if (!ctx)
        return;
    ctx->exited = true;
    if (EXTRA(async_aware) && ctx->callbacks.resumed_ns) {
        struct record last = {RECORD_LAST_CALLBACK, now->exec_id, now->pid, now->tid,
                              ctx->callbacks.resumed_ns};
        send(&last, sizeof(last), false);
    }
    if ((ctx->announced || settings.wall || is_urgent) && !send(now, sizeof(*now), is_urgent))
        note_lost_switch(now);
}

static inline int follow_exit(bool is_backup)
{
    struct record now = {.type = RECORD_THREAD_EXIT};
    struct target *target = current_target(&now);
    if (!target)
        return 0;
    struct task_struct *task = current_task();
    if (EXTRA(requests))
        bpf_map_delete_elem(&loop_tasks, &now.tid);
    struct thread_ctx *ctx = target->announced ? thread_ctx_of(task, now.exec_id) : NULL;
    if (!is_backup || (ctx && !ctx->exited))
        end_thread(&now, ctx);
    /* From here on the pid can pass to another process. */
    if (KERNEL_READ(task, signal, live.counter) == 0) {
        /* Before Linux 5.17, a process with one thread does not exit as a group. */
        uint32_t status = group_exit_status(task) ?: KERNEL_READ(task, group_leader, exit_code);
        struct exit_record record = {now, status, BPF_CORE_READ(task, signal, oom_mm) != NULL};
        record.head.type = RECORD_PROCESS_EXIT;
        if (target->announced)
            send(&record, sizeof(record), false);
        forget_exec_id(now.exec_id);
        bpf_map_delete_elem(&targets, &now.pid);
    }
    return 0;
}

SEC("raw_tp/sched_process_exit")
int on_exit(void *context)
{
    return follow_exit(false);
}

SEC("raw_tp/sched_process_exit")
int on_exit_backup(void *context)
{
    return follow_exit(true);
}
