/* The least that gives each tick, wait and query its time and its place: the clock, the addresses
 * in the frames, and a record. No code is identified, and no request or C frame is read. */

#include "bpf/kernel.h"

#include "bare_walks.h"
#include "cpython/walk.h"
#include "vmlinux/files.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct bare_targets targets = {.walks = 1};

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 22);
} ring SEC(".maps");

struct room {
    struct walk walk;
    uint64_t hash;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct room));
    __uint(max_entries, 1);
} rooms SEC(".maps");

static inline struct bare_thread *thread_of(const struct task_struct *task)
{
    uint64_t tid = (uint32_t)task->pid;
    struct bare_thread *thread = &targets.threads[tid % BARE_THREAD_SLOTS];
    return tid && thread->tid == tid ? thread : NULL;
}

static long walk_on(uint32_t index, struct room **context)
{
    struct room *room = *context;
    enum walk_result result = walk_step(CURRENT_MEMORY, &targets.layout, &room->walk);
    room->hash = 31 * room->hash + room->walk.frame.instruction;
    return result != WALK_FRAME && result != WALK_SKIP;
}

static inline uint64_t place_of(const struct bare_thread *thread, bool is_whole)
{
    const struct layout *layout = &targets.layout;
    remote_addr top = memory_pointer(CURRENT_MEMORY, thread->state + layout->thread_frame);
    struct room *room = is_whole ? bpf_map_lookup_elem(&rooms, &(uint32_t){0}) : NULL;
    if (!room)
        return memory_pointer(CURRENT_MEMORY, top + layout->frame_instr);
    room->hash = 0;
    walk_start(&room->walk, &(struct py_thread){.address = thread->state, .frame = top});
    bpf_loop(WALK_MAX_STEPS, walk_on, &room, 0);
    return room->hash;
}

static inline void send_words(uint64_t time_ns, uint64_t tid, uint64_t detail)
{
    uint64_t record[] = {time_ns, tid, detail};
    bpf_ringbuf_output(&ring, record, sizeof(record), BPF_RB_NO_WAKEUP);
}

SEC("perf_event")
int bare_tick(void *context)
{
    const struct bare_thread *thread = thread_of(current_task());
    if (thread)
        send_words(bpf_ktime_get_ns(), thread->tid, place_of(thread, true));
    return 0;
}

SEC("tp_btf/sched_switch")
int bare_switch(uint64_t *arguments)
{
    const struct bare_thread *left = thread_of((void *)arguments[1]);
    const struct bare_thread *next = thread_of((void *)arguments[2]);
    uint64_t now_ns = left || next ? bpf_ktime_get_ns() : 0;
    bool waits = !arguments[0] && task_state((void *)arguments[1]) != 0;
    if (left)
        send_words(now_ns, left->tid, place_of(left, targets.walks && waits));
    if (next)
        send_words(now_ns, next->tid, next->woken_ns);
    return 0;
}

SEC("tp_btf/sched_waking")
int bare_waking(uint64_t *arguments)
{
    struct bare_thread *thread = thread_of((void *)arguments[0]);
    if (thread)
        thread->woken_ns = bpf_ktime_get_ns();
    return 0;
}

/* A socket that was accepted has its listener's backlog. A send there is a response, and shows only
 * that a request has lasted until now. */
SEC("tp_btf/sock_send_length")
int bare_send(uint64_t *arguments)
{
    const struct bare_thread *thread = thread_of(current_task());
    if (!thread)
        return 0;
    bool is_query = !((struct sock *)arguments[0])->sk_max_ack_backlog;
    send_words(bpf_ktime_get_ns(), thread->tid, is_query ? place_of(thread, true) : 0);
    return 0;
}
