/* For bare_switches.c: the least that gives each wait of one process its length and its place.
 *
 * It reads the clock, and sends a record as a thread leaves its CPU and as it gets one. To tell one
 * place from another takes two reads of the target, of the thread's state and of its top frame. Two
 * reads of the C stack stand in for those. */

#include "bpf/arch.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

uint32_t target_pid = 1;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 22);
} ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, uint64_t);
} woken_times SEC(".maps");

static inline uint64_t *woken_time(struct task_struct *task)
{
    if (task->tgid != target_pid)
        return NULL;
    return bpf_task_storage_get(&woken_times, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static inline void send_words(uint64_t time_ns, uint64_t tid, uint64_t detail)
{
    uint64_t record[] = {time_ns, tid, detail};
    bpf_ringbuf_output(&ring, record, sizeof(record), BPF_RB_NO_WAKEUP);
}

SEC("tp_btf/sched_switch")
int bare_switch(uint64_t *arguments)
{
    struct task_struct *left = (void *)arguments[1], *next = (void *)arguments[2];
    const uint64_t *woken_ns = woken_time(next);
    bool was_target = woken_time(left); /* as if for the address of its thread state */
    uint64_t now_ns = was_target || woken_ns ? bpf_ktime_get_ns() : 0;
    if (was_target) {
        remote_addr stack = read_user_call(left).stack_pointer;
        uint64_t place = memory_pointer(CURRENT_MEMORY, stack);
        send_words(now_ns, left->pid, place ^ memory_pointer(CURRENT_MEMORY, stack + 8));
    }
    if (woken_ns)
        send_words(now_ns, next->pid, *woken_ns);
    return 0;
}

SEC("tp_btf/sched_waking")
int bare_waking(uint64_t *arguments)
{
    uint64_t *woken_ns = woken_time((void *)arguments[0]);
    if (woken_ns)
        *woken_ns = bpf_ktime_get_ns();
    return 0;
}
