/* --requests: which socket or file a thread waits for. */

#include "bpf/peer.h"

#include <bpf/bpf_endian.h>

#include "bpf/loop.h"
#include "bpf/ring.h"

enum {
    FAMILY_UNIX = 1,
    FAMILY_INET = 2,
    FAMILY_INET6 = 10,
    TYPE_DATAGRAM = 2,
    PROTOCOL_TCP = 6,
    STATE_ESTABLISHED = 1,
    STATE_SYN_SENT = 2,
    STATE_CLOSE = 7,
    STATE_CLOSE_WAIT = 8,
    STATE_LISTEN = 10,

    MAX_PATH_STEPS = 48,
    NO_DESCRIPTOR = -1,
};

/* Of the two ends, only the one that connects counts its SYN among the bytes acknowledged. */
static inline bool has_counted_syn(struct tcp_sock *tcp)
{
    uint32_t extra = BPF_CORE_READ(tcp, bytes_acked);
    extra += BPF_CORE_READ(tcp, snd_nxt);
    extra -= BPF_CORE_READ(tcp, snd_una);
    extra -= BPF_CORE_READ(tcp, bytes_sent);
    extra += BPF_CORE_READ(tcp, bytes_retrans);
    return extra == 1;
}

/* The kernel keeps no mark of accept(). An accepted socket inherits its listener's backlog, but
 * that may be 0. A port that connect() chose has a `fastreuse` of -1. The byte counts settle what
 * is left: a listener with no backlog, or a socket that was bound before it connected. */
static inline bool was_accepted(struct sock *sock, uint32_t state)
{
    if (BPF_CORE_READ(sock, sk_max_ack_backlog))
        return true;
    if (state == STATE_SYN_SENT || BPF_CORE_READ(sock, sk_protocol) != PROTOCOL_TCP)
        return false;
    struct inet_connection_sock *connection = (void *)sock;
    if (BPF_CORE_READ(connection, icsk_bind_hash, fastreuse) < 0)
        return false;
    return (state != STATE_ESTABLISHED && state != STATE_CLOSE_WAIT) ||
           !has_counted_syn((void *)sock);
}

static inline void read_inet_peer(struct sock *sock, uint32_t family, uint32_t state,
                                  struct peer *out)
{
    if (state == STATE_CLOSE)
        return;
    if (was_accepted(sock, state)) {
        out->kind = PEER_CLIENT;
        return;
    }
    out->port = bpf_ntohs(BPF_CORE_READ(sock, __sk_common.skc_dport));
    if (family == FAMILY_INET) {
        out->size_bytes = 4;
        bpf_core_read(out->bytes, 4, &sock->__sk_common.skc_daddr);
    } else if (bpf_core_field_exists(sock->__sk_common.skc_v6_daddr)) {
        out->size_bytes = 16;
        bpf_core_read(out->bytes, 16, &sock->__sk_common.skc_v6_daddr);
    }
    out->kind = out->port && out->size_bytes ? PEER_INET : PEER_NONE;
}

/* An accepted socket shares its listener's address. */
static inline void read_unix_peer(struct unix_sock *near, struct peer *out)
{
    struct unix_sock *far = (void *)BPF_CORE_READ(near, peer);
    struct unix_address *own = BPF_CORE_READ(near, addr);
    struct unix_address *address = far ? BPF_CORE_READ(far, addr) : NULL;
    if (own && far && BPF_CORE_READ((struct sock *)near, sk_type) != TYPE_DATAGRAM &&
        (!address || BPF_CORE_READ(own, refcnt.refs.counter) > 1)) {
        out->kind = PEER_CLIENT;
        return;
    }
    if (!address)
        return;
    uint64_t size_bytes = (BPF_CORE_READ(address, len) - sizeof(short)) % 128;
    void *path = (void *)address + bpf_core_field_offset(struct unix_address, name) + sizeof(short);
    if (bpf_probe_read_kernel(out->bytes, size_bytes, path) != 0)
        return;
    out->kind = PEER_UNIX;
    out->size_bytes = size_bytes;
}

__noinline int read_socket_peer(uint64_t socket, struct peer *out)
{
    if (!BIND(out))
        return 0;
    struct sock *sock = (void *)socket;
    out->kind = PEER_NONE;
    out->port = out->size_bytes = 0;
    uint32_t family = BPF_CORE_READ(sock, __sk_common.skc_family);
    uint32_t state = BPF_CORE_READ(sock, __sk_common.skc_state);
    if (state == STATE_LISTEN)
        return 0;
    if (family == FAMILY_INET || family == FAMILY_INET6)
        read_inet_peer(sock, family, state, out);
    else if (family == FAMILY_UNIX && bpf_core_type_exists(struct unix_sock))
        read_unix_peer((void *)sock, out);
    return 0;
}

/* One step towards the root, as in d_path(), which a tracepoint's program may not call. */
static inline bool path_step(uint32_t index, struct peer_scratch *scratch)
{
    struct dentry *dentry = (void *)scratch->path.dentry;
    struct mount *mount = (void *)scratch->path.mount;
    if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
        scratch->path.dentry = (uint64_t)BPF_CORE_READ(mount, mnt_mountpoint);
        scratch->path.mount = (uint64_t)BPF_CORE_READ(mount, mnt_parent);
        scratch->path.is_whole = scratch->path.mount == (uint64_t)mount;
        return scratch->path.is_whole;
    }
    scratch->path.dentry = (uint64_t)BPF_CORE_READ(dentry, d_parent);
    uint64_t size_bytes = BPF_CORE_READ(dentry, d_name.len) & MAX_NAME_BYTES;
    uint64_t start = scratch->path.start - size_bytes - 1;
    barrier_var(start);
    /* A pipe, and any other file with no path, is its own parent. */
    if (scratch->path.dentry == (uint64_t)dentry || !start || start >= PEER_MAX_BYTES)
        return true;
    scratch->path.start = start;
    scratch->path.text[start] = '/';
    return bpf_probe_read_kernel(&scratch->path.text[start + 1], size_bytes,
                                 BPF_CORE_READ(dentry, d_name.name)) != 0;
}
DEFINE_LOOP(path_step, MAX_PATH_STEPS, struct peer_scratch *)

__noinline int read_file_peer(uint64_t file, struct peer_scratch *scratch)
{
    if (!BIND(scratch))
        return 0;
    struct file *open = (void *)file;
    struct peer *out = &scratch->record.peer;
    scratch->path.dentry = (uint64_t)BPF_CORE_READ(open, f_path.dentry);
    scratch->path.mount =
        (uint64_t)BPF_CORE_READ(open, f_path.mnt) - bpf_core_field_offset(struct mount, mnt);
    scratch->path.start = PEER_MAX_BYTES;
    scratch->path.is_whole = false;
    LOOP(path_step, MAX_PATH_STEPS, scratch);

    uint32_t start = scratch->path.start % PEER_MAX_BYTES;
    uint32_t size_bytes = (PEER_MAX_BYTES - start) % PEER_MAX_BYTES;
    bpf_probe_read_kernel(out->bytes, size_bytes, &scratch->path.text[start]);
    out->kind = scratch->path.is_whole && size_bytes ? PEER_FILE : PEER_NONE;
    out->port = 0;
    out->size_bytes = size_bytes;
    return 0;
}

static inline uint64_t file_of_descriptor(uint32_t fd)
{
    struct task_struct *task = current_task();
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    uint64_t file = 0;
    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
    return file;
}

/* Returns 0 unless `file` is a socket. */
static inline uint64_t socket_of_file(uint64_t file)
{
    enum {
        TYPE_MASK = 0170000,
        TYPE_SOCKET = 0140000,
    };
    struct file *open = (void *)file;
    if ((BPF_CORE_READ(open, f_inode, i_mode) & TYPE_MASK) != TYPE_SOCKET)
        return 0;
    struct socket *socket = BPF_CORE_READ(open, private_data);
    return (uint64_t)BPF_CORE_READ(socket, sk);
}

__noinline uint64_t socket_of_current_call(void)
{
    uint32_t fd = read_user_call(current_task()).arguments[0];
    return socket_of_file(file_of_descriptor(fd));
}

/* poll() skips negative descriptors. */
__noinline int only_polled(struct peer_scratch *scratch, uint64_t list, uint64_t count)
{
    if (!BIND(scratch) || count > MAX_POLLED ||
        !READ_PREFIX(CURRENT_MEMORY, list, scratch->polled, count * sizeof(*scratch->polled)))
        return NO_DESCRIPTOR;
    int only = NO_DESCRIPTOR;
    for (uint32_t i = 0; i < MAX_POLLED && i < count; i++) {
        int fd = scratch->polled[i].fd;
        if (fd >= 0 && only >= 0 && fd != only)
            return NO_DESCRIPTOR;
        only = fd >= 0 ? fd : only;
    }
    return only;
}

/* The kernel leaves the sets as they were given until the call returns. Every caller of note passes
 * its highest descriptor plus one, so that is the only one tried. */
__noinline int only_selected(struct peer_scratch *scratch, uint32_t count)
{
    uint64_t fd = count - 1;
    if (!BIND(scratch) || fd >= SELECT_WORDS * 64)
        return NO_DESCRIPTOR;
    __builtin_memset(scratch->sets, 0, sizeof(scratch->sets));
    struct task_struct *task = current_task();
    remote_addr sets[SELECT_SETS] = {read_user_call(task).arguments[1], read_third_argument(task),
                                     read_fourth_argument(task)};
    uint64_t last = 0;
    for (int i = 0; i < SELECT_SETS; i++) {
        READ_PREFIX(CURRENT_MEMORY, sets[i], scratch->sets[i], (fd / 64 + 1) * sizeof(uint64_t));
        uint64_t *word = &scratch->sets[i][WRAP(fd / 64, SELECT_WORDS)];
        last |= *word;
        *word = 0;
    }
    /* With no branch, which the verifier would follow for each word. */
    uint64_t others = last ^ 1ULL << fd % 64;
    for (uint32_t i = 0; i < SELECT_WORDS; i++)
        others |= scratch->sets[0][i] | scratch->sets[1][i] | scratch->sets[2][i];
    return others ? NO_DESCRIPTOR : (int)fd;
}

/* An event loop watches a descriptor of its own beside any socket, and so has no peer. */
static inline uint64_t only_watched(uint64_t epoll_file)
{
    struct eventpoll *epoll = BPF_CORE_READ((struct file *)epoll_file, private_data);
    struct rb_node *root = BPF_CORE_READ(epoll, rbr.rb_root.rb_node);
    if (!root || BPF_CORE_READ(root, rb_left) || BPF_CORE_READ(root, rb_right))
        return 0;
    struct epitem *item = (void *)root - bpf_core_field_offset(struct epitem, rbn);
    return (uint64_t)BPF_CORE_READ(item, ffd.file);
}

static inline uint64_t awaited_file(struct peer_scratch *scratch)
{
    struct user_call call = read_user_call(current_task());
    enum call_kind kind = call_kind(call.number);
    int fd = (int)call.arguments[0];
    if (kind == CALL_POLL)
        fd = only_polled(scratch, call.arguments[0], (uint32_t)call.arguments[1]);
    else if (kind == CALL_SELECT)
        fd = only_selected(scratch, call.arguments[0]);
    if (kind == CALL_OTHER || fd < 0)
        return 0;
    uint64_t file = file_of_descriptor(fd);
    return kind == CALL_EPOLL ? only_watched(file) : file;
}

__noinline int send_wait_peer(struct scratch *scratch)
{
    if (!BIND(scratch))
        return 0;
    uint64_t file = awaited_file(&scratch->peer);
    if (!file)
        return 0;
    struct peer_record *record = &scratch->peer.record;
    uint64_t socket = socket_of_file(file);
    if (socket)
        read_socket_peer(socket, &record->peer);
    else
        read_file_peer(file, &scratch->peer);
    if (record->peer.kind == PEER_NONE)
        return 0;
    record->head = scratch->now;
    record->head.type = RECORD_PEER;
    return send(record, offsetof(struct peer_record, peer) + peer_size_bytes(&record->peer), false);
}
