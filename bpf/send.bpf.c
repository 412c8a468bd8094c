/* --requests: each send on a socket, with its stack and its peer. Sends count round trips, and show
 * where one request ends and the next begins.
 *
 * Linux 6.3 and later have tracepoints for sockets. Before, each system call is looked at. */

#include "bpf/bind.h"
#include "bpf/census.h"
#include "bpf/gc.h"
#include "bpf/peer.h"
#include "bpf/request.h"
#include "bpf/ring.h"
#include "bpf/stack.h"
#include "bpf/system_calls.h"
#include "bpf/targets.h"
#include "bpf/thread.h"
#include "bpf/thread_ctx.h"

enum {
    /* Walks get one part in this many of a CPU. */
    WALK_SHARE = 8,
    MAX_CHARGE_NS = 500000,
    DEBT_LIMIT_NS = 200000000,
    UNANSWERED_SLOTS = 4096,
    SEND_KEY_SHIFT = 19, /* a key holds for half a millisecond at most */
};

/* The sockets that have sent since they last received, by key modulo the size. When one is evicted,
 * its next send counts as a round trip. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, uint32_t);
    __type(value, uint64_t);
    __uint(max_entries, UNANSWERED_SLOTS);
} unanswered_sockets SEC(".maps");

/* A socket's address is used again at once, but its inode number is not. Returns 0 for a socket of
 * the kernel's own, such as one of NFS. */
static inline uint64_t socket_key(uint64_t socket)
{
    return BPF_CORE_READ((struct sock *)socket, sk_socket, file, f_inode, i_ino);
}

/* Returns whether the socket had been unanswered. */
static inline bool set_unanswered(uint64_t key, bool is_unanswered)
{
    uint32_t index = key % UNANSWERED_SLOTS;
    uint64_t *slot = bpf_map_lookup_elem(&unanswered_sockets, &index);
    bool was_unanswered = slot && *slot == key;
    if (slot && was_unanswered != is_unanswered)
        *slot = is_unanswered ? key : 0;
    return was_unanswered;
}

/* Fills in `peer`. Not inline, so that its locals take no stack from the walk. */
__noinline int begins_round_trip(uint64_t socket, struct peer *peer)
{
    uint64_t key = socket_key(socket);
    if (!BIND(peer) || !key)
        return false;
    read_socket_peer(socket, peer);
    return peer->kind != PEER_NONE && peer->kind != PEER_CLIENT && !set_unanswered(key, true);
}

__noinline int note_receive(uint64_t socket)
{
    return set_unanswered(socket_key(socket), false);
}

/* A response is mostly sent in parts, such as its headers and its body. Those that follow at once,
 * in the same callback, have the same key. */
__noinline uint64_t send_key(struct scratch *scratch, const struct layout *layout, uint64_t socket)
{
    if (!BIND(scratch) || !BIND(layout))
        return 0;
    uint64_t count = callback_count(CURRENT_MEMORY, layout, scratch->thread.address);
    uint64_t hash = hash_pair(socket, count);
    return hash_mix(hash, scratch->now.time_ns >> SEND_KEY_SHIFT) | 1;
}

/* Whether a later send may be what shows that the thread has left its request. */
static inline bool may_end_unseen(const struct py_request *request, const struct thread_ctx *ctx)
{
    return (request->kind != REQUEST_NONE && request->kind != REQUEST_ASGI) ||
           ctx->census.greenlets;
}

static inline void walk_send(struct scratch *scratch, const struct target *target,
                             const struct runtime *runtime, struct thread_ctx *ctx, uint64_t key)
{
    int outcome = take_stack(scratch, runtime, ctx, watched_gc_frame(target, scratch->now.tid));
    if (outcome == STACK_TAKEN)
        scratch->out.send.at = (struct position){scratch->stack.id, stack_flags(scratch)};
    if (send_request(scratch, runtime, ctx, outcome) &&
        !may_end_unseen(&scratch->request.record.request, ctx))
        ctx->request.send_key = key;
}

/* A response needs no stack. It only shows that its request has lasted until now. */
static inline void locate_send(struct scratch *scratch, const struct target *target,
                               const struct runtime *runtime, struct thread_ctx *ctx, uint64_t key)
{
    struct token_bucket *bucket = &scratch->sched.bucket;
    scratch->out.send.at = (struct position){STACK_UNKNOWN, SAMPLE_STACK_INFERRED};
    ctx->request.lasting_flag = 0;
    if (token_bucket_refill(bucket, scratch->now.time_ns) > DEBT_LIMIT_NS)
        return;
    take_census(scratch, runtime, ctx, AT_SEND);
    if (scratch->out.send.peer.kind == PEER_CLIENT &&
        repeat_request(scratch, &runtime->layout, ctx))
        ctx->request.send_key = key;
    else
        walk_send(scratch, target, runtime, ctx, key);
    token_bucket_charge(bucket, scratch->now.time_ns, WALK_SHARE, MAX_CHARGE_NS);
}

static inline void report_send(struct target *target, const struct record *now, uint64_t socket,
                               bool has_sent, bool is_backup)
{
    const struct runtime *runtime = now->exec_id ? current_runtime(target, now, 0) : NULL;
    struct thread_ctx *ctx = runtime ? thread_ctx_of(current_task(), now->exec_id) : NULL;
    /* Interrupts are on, so it is not the ticks' scratch. The kernel never nests a program in
     * itself, and each that walks has its own. */
    struct scratch *scratch =
        scratch_from(is_backup ? settings.first_send_backup_scratch : settings.first_send_scratch);
    if (!EXTRA(requests) || !ctx || ctx->exited || !scratch)
        return;
    bool is_reported = is_backup && ctx->is_send_seen;
    ctx->is_send_seen = !is_backup;
    if (is_reported)
        return;
    struct send_record *record = &scratch->out.send;
    scratch_enter(scratch, target, now);
    /* uWSGI sends a response from C, with no Python code running. */
    if (!find_thread(scratch, runtime, ctx)) {
        send_request(scratch, runtime, ctx, LOSS_NO_PYTHON_FRAMES);
        return;
    }
    record->peer.kind = PEER_NONE;
    bool is_round_trip = has_sent && begins_round_trip(socket, &record->peer);
    uint64_t key = send_key(scratch, &runtime->layout, socket);
    if (!is_round_trip && key == ctx->request.send_key)
        return;
    record->head = *now;
    locate_send(scratch, target, runtime, ctx, key);
    if (is_round_trip)
        send(record, offsetof(struct send_record, peer) + peer_size_bytes(&record->peer), false);
}

/* Read through memory, the pointer becomes a plain number. */
static inline uint64_t socket_argument(const uint64_t *arguments)
{
    uint64_t socket = 0;
    bpf_probe_read_kernel(&socket, sizeof(socket), &arguments[0]);
    return socket;
}

/* A send that fails counts as no round trip, but still ends a request whose client has left. */
static inline int follow_send(const uint64_t *arguments, bool is_backup)
{
    struct record now = {.type = RECORD_SEND};
    struct target *target = current_target_or_admit(&now);
    if (target)
        report_send(target, &now, socket_argument(arguments), (int)arguments[1] > 0, is_backup);
    return 0;
}

SEC("tp_btf/sock_send_length")
int on_send(uint64_t *arguments)
{
    return follow_send(arguments, false);
}

SEC("tp_btf/sock_send_length")
int on_send_backup(uint64_t *arguments)
{
    return follow_send(arguments, true);
}

static inline int follow_receive(const uint64_t *arguments)
{
    if ((int)arguments[1] > 0 && is_current_a_target())
        note_receive(socket_argument(arguments));
    return 0;
}

SEC("tp_btf/sock_recv_length")
int on_receive(uint64_t *arguments)
{
    return follow_receive(arguments);
}

/* Where on_send_backup() was skipped, its flag is still set, and could hide the next send. */
SEC("tp_btf/sock_recv_length")
int on_receive_backup(uint64_t *arguments)
{
    struct thread_ctx *ctx = find_thread_ctx(current_task(), false);
    if (ctx)
        ctx->is_send_seen = false;
    return follow_receive(arguments);
}

/* The result is not known yet, so each attempt counts as a send or a receive. */
SEC("tp_btf/sys_enter")
int on_system_call(uint64_t *arguments)
{
    enum call_kind kind = call_kind((int64_t)arguments[1]);
    if (kind != CALL_SEND && kind != CALL_RECEIVE)
        return 0;
    struct record now = {.type = RECORD_SEND};
    struct target *target = current_target_or_admit(&now);
    uint64_t socket = target ? socket_of_current_call() : 0;
    if (socket && kind == CALL_RECEIVE)
        note_receive(socket);
    else if (socket && target)
        report_send(target, &now, socket, true, false);
    return 0;
}
