#include "os/linux/descriptors.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include "base/containers.h"
#include "base/text.h"
#include "os/linux/proc.h"

static const struct inet_table {
    const char *protocol; /* as a socket names it */
    const char *entry;
    const char *label;
    int family;
} inet_tables[] = {
    {"TCP", "net/tcp", "TCP", AF_INET},
    {"TCPv6", "net/tcp6", "TCP", AF_INET6},
    {"UDP", "net/udp", "UDP", AF_INET},
    {"UDPv6", "net/udp6", "UDP", AF_INET6},
};

static char *inet_text(int family, const void *address, unsigned port)
{
    char host[INET6_ADDRSTRLEN] = "";
    inet_ntop(family, address, host, sizeof(host));
    return family == AF_INET6 ? xformat("[%s]:%u", host, port) : xformat("%s:%u", host, port);
}

/* An abstract name starts with a NUL, which is written @ by custom. */
static char *unix_text(const char *name, size_t size_bytes)
{
    if (!size_bytes)
        return NULL;
    if (name[0])
        return text_from_bytes(name, strnlen(name, size_bytes));
    AUTO(heap) char *rest = text_from_bytes(name + 1, size_bytes - 1);
    return xformat("@%s", rest);
}

char *socket_address_text(const struct sockaddr_storage *address, size_t size_bytes)
{
    const struct sockaddr_in *v4 = (const void *)address;
    const struct sockaddr_in6 *v6 = (const void *)address;
    size_t path_at = offsetof(struct sockaddr_un, sun_path);
    if (address->ss_family == AF_INET)
        return inet_text(AF_INET, &v4->sin_addr, ntohs(v4->sin_port));
    if (address->ss_family == AF_INET6)
        return inet_text(AF_INET6, &v6->sin6_addr, ntohs(v6->sin6_port));
    if (address->ss_family == AF_UNIX && size_bytes > path_at)
        return unix_text((const char *)address + path_at, size_bytes - path_at);
    return NULL;
}

static char *connection_text(const char *label, const char *local, const char *peer, bool listens)
{
    return xformat("%s %s%s%s%s", label, local, peer ? " -> " : "", peer ? peer : "",
                   listens ? " (listening)" : "");
}

/* "ADDRESS:PORT" in hexadecimal, the address as words in the machine's byte order. NULL for port 0.
 */
static char *endpoint_text(int family, const char *field)
{
    enum {
        WORD_DIGITS = 8
    };
    uint32_t words[4] = {0};
    size_t digits = strcspn(field, ":");
    for (size_t i = 0; i < MIN(digits / WORD_DIGITS, COUNT_OF(words)); i++) {
        char word[WORD_DIGITS + 1] = "";
        memcpy(word, field + i * WORD_DIGITS, WORD_DIGITS);
        words[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    unsigned port = field[digits] ? (unsigned)strtoul(field + digits + 1, NULL, 16) : 0;
    return port ? inet_text(family, words, port) : NULL;
}

static void read_inet_table(struct descriptors *descriptors, const struct inet_table *table)
{
    int fd = process_open_entry(descriptors->process, table->entry, O_RDONLY);
    AUTO(stream) FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    AUTO(heap) char *line = NULL;
    size_t capacity = 0;
    while (file && getline(&line, &capacity, file) > 0) {
        char from[48];
        char to[48];
        char state[4];
        char number[24];
        if (sscanf(line, "%*s %47s %47s %3s %*s %*s %*s %*s %*s %23s", from, to, state, number) < 4)
            continue;
        uint64_t inode = strtoull(number, NULL, 10);
        if (!inode || hmgeti(descriptors->sockets, inode) >= 0)
            continue;
        AUTO(heap) char *local = endpoint_text(table->family, from);
        AUTO(heap) char *peer = endpoint_text(table->family, to);
        char *text = connection_text(table->label, local ? local : "(unbound)", peer,
                                     strtol(state, NULL, 16) == TCP_LISTEN);
        hmput(descriptors->sockets, inode, text);
    }
}

static char *describe_inet(struct descriptors *descriptors, size_t table, uint64_t inode)
{
    if (!(descriptors->tables_read & 1U << table))
        read_inet_table(descriptors, &inet_tables[table]);
    descriptors->tables_read |= 1U << table;
    const char *text = hmget(descriptors->sockets, inode);
    return text ? xstrdup(text) : NULL;
}

/* A socket answers for the network namespace it was made in. Without the privilege to enter the
 * target's we ask in our own, where its sockets are either the same or not found. */
static int open_socket_diagnostics(struct process *process)
{
    AUTO(fd) int ours = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    AUTO(fd) int theirs = process_open_entry(process, "ns/net", O_RDONLY);
    bool entered = ours >= 0 && setns(ours, CLONE_NEWNET) == 0 && setns(theirs, CLONE_NEWNET) == 0;
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (entered)
        setns(ours, CLONE_NEWNET);
    return fd;
}

struct unix_socket {
    char *name;
    uint32_t peer; /* an inode */
    bool listens;
};

/* /proc/net/unix does not tell a socket's peer. */
static bool query_unix(int diagnostics, uint32_t inode, struct unix_socket *out)
{
    struct {
        struct nlmsghdr head;
        struct unix_diag_req body;
    } request = {
        {.nlmsg_len = sizeof(request),
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_UNIX,
         .udiag_ino = inode,
         .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
         .udiag_cookie = {~0U, ~0U}},
    };
    struct {
        struct nlmsghdr head;
        struct unix_diag_msg body;
        char attributes[512];
    } reply;
    if (send(diagnostics, &request, sizeof(request), 0) < 0)
        return false;
    ssize_t left = recv(diagnostics, &reply, sizeof(reply), MSG_DONTWAIT);
    left -= (ssize_t)(sizeof(reply) - sizeof(reply.attributes));
    if (left < 0 || reply.head.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return false;
    out->listens = reply.body.udiag_state == TCP_LISTEN;
    for (struct rtattr *at = (void *)reply.attributes; RTA_OK(at, left); at = RTA_NEXT(at, left)) {
        if (at->rta_type == UNIX_DIAG_NAME && !out->name)
            out->name = unix_text(RTA_DATA(at), RTA_PAYLOAD(at));
        else if (at->rta_type == UNIX_DIAG_PEER)
            memcpy(&out->peer, RTA_DATA(at), sizeof(out->peer));
    }
    return true;
}

static char *describe_unix(struct process *process, uint32_t inode)
{
    AUTO(fd) int diagnostics = open_socket_diagnostics(process);
    struct unix_socket near = {0};
    struct unix_socket far = {0};
    if (diagnostics < 0 || !query_unix(diagnostics, inode, &near))
        return NULL;
    AUTO(heap) char *local = near.name ? near.name : xformat("socket:[%u]", inode);
    AUTO(heap) char *peer = NULL;
    if (near.peer) {
        query_unix(diagnostics, near.peer, &far);
        peer = far.name ? far.name : xformat("socket:[%u]", near.peer);
    }
    return connection_text("Unix", local, peer, near.listens);
}

static char *describe_socket(struct descriptors *descriptors, const char *protocol, uint64_t inode)
{
    for (size_t i = 0; i < COUNT_OF(inet_tables); i++)
        if (strcmp(protocol, inet_tables[i].protocol) == 0)
            return describe_inet(descriptors, i, inode);
    bool is_unix = strncmp(protocol, "UNIX", strlen("UNIX")) == 0;
    return is_unix ? describe_unix(descriptors->process, (uint32_t)inode) : NULL;
}

char *descriptor_describe(struct descriptors *descriptors, int fd)
{
    static const char socket_prefix[] = "socket:[";
    int tid = process_live_thread(descriptors->process);
    AUTO(heap) char *link = xformat("/proc/%d/fd/%d", tid, fd);
    char name[PATH_MAX + 1] = "";
    char protocol[32] = "";
    ssize_t length = readlink(link, name, sizeof(name) - 1);
    if (length <= 0)
        return NULL;
    if (strncmp(name, socket_prefix, strlen(socket_prefix)) != 0 ||
        getxattr(link, "system.sockprotoname", protocol, sizeof(protocol) - 1) < 0)
        return text_from_bytes(name, (size_t)length);
    uint64_t inode = strtoull(name + strlen(socket_prefix), NULL, 10);
    char *text = describe_socket(descriptors, protocol, inode);
    return text ? text : xformat("%s %s", protocol, name);
}

void descriptors_clear(struct descriptors *descriptors)
{
    for (ptrdiff_t i = 0; i < hmlen(descriptors->sockets); i++)
        free(descriptors->sockets[i].value);
    hmfree(descriptors->sockets);
}
