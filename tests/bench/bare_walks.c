/* The floor of exact waits and queries: runs bpf/bare_walks.bpf.c on the threads that some
 * processes have now, and throws its records away, until a signal ends it. They must run one
 * CPython, from 3.13. With `top` it reads only top frames, and leaves sends alone.
 *
 * Usage: bare_walks OBJECT top|whole PID... */

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/containers.h"
#include "base/units.h"
#include "bpf/bare_walks.h"
#include "capture/bpf/ticks.h"
#include "capture/discovery.h"
#include "capture/thread_reader.h"

enum {
    RATE_HZ = 100,
    DRAIN_GAP_US = 200000,
};

static struct error *add_threads(int pid, struct bare_targets *targets)
{
    AUTO(process) struct process *process = NULL;
    struct python python = {0};
    TRY(process_open(pid, &process));
    TRY(discover_python(process, &python, NULL));
    targets->layout = python.runtime.layout;
    AUTO(located_threads) struct located_thread *threads = threads_locate(process, &python.runtime);
    for (ptrdiff_t i = 0; i < arrlen(threads); i++)
        targets->threads[threads[i].tid % BARE_THREAD_SLOTS] =
            (struct bare_thread){(uint64_t)threads[i].tid, threads[i].states[0], 0};
    return threads ? NULL : error_new(ERROR_FAILED, "process %d has no Python thread.", pid);
}

static int discard(void *context, void *record, size_t size_bytes)
{
    (void)context, (void)record, (void)size_bytes;
    return 0;
}

static struct bpf_object *load(const char *path, const struct bare_targets *targets)
{
    struct bpf_object *object = bpf_object__open_file(path, NULL);
    struct bpf_map *data = object ? bpf_object__find_map_by_name(object, ".data") : NULL;
    if (!data || bpf_map__set_initial_value(data, targets, sizeof(*targets)) != 0)
        return NULL;
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, "bare_send"),
                              targets->walks);
    if (bpf_object__load(object) != 0)
        return NULL;
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(object, each));)
        if (bpf_program__autoload(each) && bpf_program__type(each) == BPF_PROG_TYPE_TRACING &&
            !bpf_program__attach(each))
            return NULL;
    return object;
}

static struct error *run_until_signalled(const char *path, bool walks, char **pids)
{
    static struct bare_targets targets;
    targets.walks = walks;
    for (; *pids; pids++)
        TRY(add_threads((int)strtol(*pids, NULL, 10), &targets));
    struct bpf_object *object = load(path, &targets);
    if (!object)
        return error_new(ERROR_FAILED, "cannot load %s: %s.", path, strerror(errno));
    AUTO(ticks) struct ticks *ticks = NULL;
    TRY(ticks_open(NS_PER_S / RATE_HZ, &ticks));
    TRY(ticks_start(ticks, bpf_program__fd(bpf_object__find_program_by_name(object, "bare_tick"))));
    struct ring_buffer *ring =
        ring_buffer__new(bpf_object__find_map_fd_by_name(object, "ring"), discard, NULL, NULL);
    fputs("attached\n", stderr);
    while (ring && ring_buffer__consume(ring) >= 0)
        usleep(DRAIN_GAP_US);
    return error_new(ERROR_FAILED, "cannot read the ring: %s.", strerror(errno));
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("usage: bare_walks OBJECT top|whole PID...\n", stderr);
        return 2;
    }
    bool walks = strcmp(argv[2], "whole") == 0;
    AUTO(error) struct error *error = run_until_signalled(argv[1], walks, argv + 3);
    fprintf(stderr, "bare_walks: %s\n", error->message);
    return 1;
}
