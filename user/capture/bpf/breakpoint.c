#include "capture/bpf/breakpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/containers.h"
#include "base/units.h"
#include "capture/bpf/perf.h"
#include "os/clock.h"
#include "os/linux/fd.h"
#include "os/linux/fd_limit.h"

#define PROBE_POLL_NS (200 * NS_PER_US)
#define PROBE_PATIENCE_NS (10 * NS_PER_S) /* for a child that gets no CPU */

enum answer {
    UNTRIED,
    YES,
    NO,
};

struct breakpoint {
    struct {
        int key;   /* tid */
        int value; /* descriptor */
    } * threads;
};

static int open_for_thread(int tid, uint32_t type, remote_addr address, int program_fd)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_BREAKPOINT,
        .bp_type = type,
        .bp_addr = address,
        .bp_len = sizeof(long),
        .sample_period = 1,
        .exclude_kernel = 1,
        .inherit = 1,
        .inherit_thread = 1,
        .remove_on_exec = 1,
    };
    /* Where a child process inherits it, the program finds no target or no hook at its traps. */
    int fd = perf_open(attributes, tid, -1);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) == 0)
        return fd;
    close(fd);
    return -1;
}

__attribute__((noinline)) static void probed_function(void)
{
    __asm__ volatile("");
}

/* Whether the child ends after one hit. It is gone afterwards. */
static bool passes_once(pid_t child, int event_fd)
{
    uint64_t deadline_ns = clock_monotonic_ns() + PROBE_PATIENCE_NS;
    uint64_t hits = 0;
    while (waitpid(child, NULL, WNOHANG) == 0) {
        if (read(event_fd, &hits, sizeof(hits)) < 0 || hits > 1 ||
            clock_monotonic_ns() > deadline_ns) {
            kill(child, SIGKILL);
            waitpid(child, NULL, 0);
            return false;
        }
        clock_sleep_ns(PROBE_POLL_NS);
    }
    return read(event_fd, &hits, sizeof(hits)) > 0 && hits == 1;
}

/* UNTRIED if the child or its breakpoint could not be made, which may pass. */
static enum answer try_on_child(int program_fd)
{
    int gate[2];
    if (pipe2(gate, O_CLOEXEC) != 0)
        return UNTRIED;
    pid_t child = fork();
    if (child == 0) {
        close(gate[1]);
        if (read(gate[0], &(char){0}, 1) == 0)
            probed_function();
        _exit(0);
    }
    close(gate[0]);
    AUTO(fd)
    int event_fd = child < 0 ? -1
                             : open_for_thread(child, HW_BREAKPOINT_X, (remote_addr)probed_function,
                                               program_fd);
    close(gate[1]);
    if (child > 0 && passes_once(child, event_fd))
        return YES;
    return event_fd < 0 ? UNTRIED : NO;
}

/* x86-64 goes on after a trap by itself. On arm64 the kernel must step over the instruction, and
 * one without commit d11a69873d9a (Linux 6.6, and backports) does not where a BPF program takes the
 * trap: the thread traps there for ever. So a child of ours goes first. */
static bool threads_go_on(int program_fd)
{
    static enum answer answer = TRAPS_COME_FIRST ? UNTRIED : YES;
    if (answer == UNTRIED)
        answer = try_on_child(program_fd);
    return answer == YES;
}

static struct breakpoint *open_for_process(const struct process *process, uint32_t type,
                                           remote_addr address, int program_fd)
{
    if (!address || !threads_go_on(program_fd))
        return NULL;
    struct breakpoint *breakpoint = xalloc(sizeof(*breakpoint));
    bool has_room = true;
    AUTO(array) int *tids = process_threads(process);
    for (ptrdiff_t i = 0; has_room && i < arrlen(tids); i++) {
        int fd = open_for_thread(tids[i], type, address, program_fd);
        has_room = fd < 0 ? errno != EMFILE && errno != ENFILE : fd_keep(fd, FD_FOR_THREAD) >= 0;
        if (fd >= 0 && has_room)
            hmput(breakpoint->threads, tids[i], fd);
    }
    if (has_room && breakpoint->threads)
        return breakpoint;
    breakpoint_free(breakpoint);
    return NULL;
}

struct breakpoint *breakpoint_open(const struct process *process, remote_addr address,
                                   int program_fd)
{
    return open_for_process(process, HW_BREAKPOINT_X, address, program_fd);
}

struct breakpoint *breakpoint_open_on_write(const struct process *process, remote_addr word,
                                            int program_fd)
{
    return open_for_process(process, HW_BREAKPOINT_W, word, program_fd);
}

bool breakpoint_covers_all(const struct breakpoint *breakpoint, const struct process *process)
{
    struct breakpoint known = *breakpoint; /* a look-up assigns to the map */
    AUTO(array) int *tids = process_threads(process);
    for (ptrdiff_t i = 0; i < arrlen(tids); i++)
        if (hmgeti(known.threads, tids[i]) < 0)
            return false;
    return tids != NULL;
}

void breakpoint_free(struct breakpoint *breakpoint)
{
    if (!breakpoint)
        return;
    for (ptrdiff_t i = 0; i < hmlen(breakpoint->threads); i++)
        close(breakpoint->threads[i].value);
    hmfree(breakpoint->threads);
    free(breakpoint);
}
