/* Who the current task is, and what becomes of targets: exec and exit. */

#include "bpf/common.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct settings settings = {};
struct controls controls = {};

enum {
    MAX_PID_LEVEL = 32,
};

/* How deep our PID namespace is nested; 0 until a task in it has been seen. */
static uint32_t own_level;

/* The id of `pid` at `level`, if the namespace there is ours; else 0. */
static inline uint32_t number_at(struct pid *pid, uint32_t level)
{
    if (!pid || level > BPF_CORE_READ(pid, level))
        return 0;
    struct upid *number = (void *)pid + bpf_core_field_offset(struct pid, numbers) +
                          level * bpf_core_type_size(struct upid);
    return BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace ? BPF_CORE_READ(number, nr)
                                                                        : 0;
}

static long try_level(uint32_t index, struct pid **pid)
{
    if (number_at(*pid, index + 1))
        own_level = index + 1;
    return own_level || index + 1 >= BPF_CORE_READ(*pid, level);
}

/* bpf_get_ns_current_pid_tgid() would fail for tasks in namespaces below ours. */
__noinline int identify_nested(uint64_t thread, uint64_t leader, struct record *out)
{
    if (!out)
        return 0;
    struct pid *pid = (struct pid *)thread;
    if (!own_level)
        bpf_loop(MAX_PID_LEVEL, try_level, &pid, 0);
    out->tid = own_level ? number_at(pid, own_level) : 0;
    out->pid = out->tid ? number_at((struct pid *)leader, own_level) : 0;
    return out->pid != 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(void *context)
{
    struct record now = {.type = RECORD_EXEC};
    struct target *target = current_target(&now);
    if (!target)
        return 0;
    now.image = __sync_fetch_and_add(&controls.last_image, 1) + 1;
    *target = (struct target){.image = now.image};
    send(&now, sizeof(now), true);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(void *context)
{
    struct record now = {.type = RECORD_THREAD_EXIT};
    if (!current_target(&now))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_memo *memo = task_memo(task, now.image);
    if (memo) {
        memo->exited = true;
        if (memo->announced || settings.wall)
            send(&now, sizeof(now), false);
    }
    /* From here on the pid can pass to a stranger. */
    if (task->signal->live.counter == 0)
        bpf_map_delete_elem(&targets, &now.pid);
    return 0;
}
