/* The floor of exact wall time: runs bpf/switch_records.bpf.c on one process, and throws its
 * records away, until a signal ends it.
 *
 * Usage: bare_switches OBJECT PID */

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DRAIN_GAP_US = 200000,
};

static int discard(void *context, void *record, size_t size_bytes)
{
    (void)context, (void)record, (void)size_bytes;
    return 0;
}

static struct ring_buffer *attach(const char *path, uint32_t pid)
{
    struct bpf_object *object = bpf_object__open_file(path, NULL);
    struct bpf_map *data = object ? bpf_object__find_map_by_name(object, ".data") : NULL;
    if (!data || bpf_map__set_initial_value(data, &pid, sizeof(pid)) || bpf_object__load(object))
        return NULL;
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(object, each));)
        if (!bpf_program__attach(each))
            return NULL;
    return ring_buffer__new(bpf_object__find_map_fd_by_name(object, "ring"), discard, NULL, NULL);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: bare_switches OBJECT PID\n", stderr);
        return 2;
    }
    struct ring_buffer *ring = attach(argv[1], (uint32_t)strtoul(argv[2], NULL, 10));
    if (!ring) {
        fprintf(stderr, "bare_switches: cannot run %s: %s.\n", argv[1], strerror(errno));
        return 1;
    }
    fputs("attached\n", stderr);
    while (ring_buffer__consume(ring) >= 0)
        usleep(DRAIN_GAP_US);
    return 1;
}
