#include "capture/child_watch.h"

#include "base/containers.h"
#include "base/units.h"
#include "capture/discovery.h"
#include "os/clock.h"
#include "os/orphans.h"

#define LEAST_INTERVAL_NS (100 * NS_PER_MS)
#define CALM_INTERVAL_NS NS_PER_S
/* Between its fork and its exec, any child of a Python process looks like Python. */
#define LEAST_PROBED_CPU_NS (20 * NS_PER_MS)
/* Helpers such as multiprocessing's resource tracker end just after their parent. */
#define PARTING_NS (300 * NS_PER_MS)
#define PARTING_STEP_NS (10 * NS_PER_MS)

enum {
    INTERVALS_PER_AGE = 4,
    REST_PER_LOOK = 500, /* so looking takes 0.2% of a CPU */
    MAX_PROBES_PER_LOOK = 4,
};

struct child_watch {
    struct process **roots; /* stb_ds array */
    struct orphans *orphans;
    uint64_t start_ns;
    uint64_t due_ns;
    uint64_t earlier_cpu_ns; /* what the descendants had used before the start */
    unsigned probes_left;
    struct unfollowed found;
};

struct child_watch *child_watch_new(void)
{
    struct child_watch *watch = xalloc(sizeof(*watch));
    *watch = (struct child_watch){.start_ns = clock_monotonic_ns(), .due_ns = UINT64_MAX};
    return watch;
}

void child_watch_free(struct child_watch *watch)
{
    if (!watch)
        return;
    while (arrlen(watch->roots))
        process_free(arrpop(watch->roots));
    arrfree(watch->roots);
    orphans_free(watch->orphans);
    free(watch);
}

static bool runs_python(int pid)
{
    AUTO(process) struct process *process = NULL;
    struct python python = {.state = RUNTIME_ABSENT};
    error_free(process_open(pid, &process));
    if (process)
        error_free(discover_python(process, &python, NULL));
    return python.state != RUNTIME_ABSENT;
}

/* A process that is a target, or that a launcher runs in a target's place, is followed. */
static bool is_followed(const struct child_watch *watch, int pid)
{
    for (ptrdiff_t i = 0; i < arrlen(watch->roots); i++)
        if (process_pid(watch->roots[i]) == pid || process_delegate(watch->roots[i]) == pid)
            return true;
    return false;
}

static uint64_t measure_descendant(struct child_watch *watch, int pid)
{
    if (is_followed(watch, pid))
        return 0;
    struct cpu_times times = pid_cpu_times(pid);
    if (!watch->found.has_python && watch->probes_left && times.own_ns >= LEAST_PROBED_CPU_NS) {
        watch->probes_left--;
        watch->found.has_python = runs_python(pid);
    }
    return times.own_ns + times.reaped_ns;
}

/* The youngest come first, since a wrapper is older than the Python that it starts. */
static uint64_t measure_below(struct child_watch *watch, const struct process *root)
{
    AUTO(array) int *pids = process_has_exited(root) ? NULL : process_descendants(root);
    uint64_t cpu_ns = 0;
    while (arrlen(pids))
        cpu_ns += measure_descendant(watch, arrpop(pids));
    return cpu_ns;
}

static uint64_t measure_all(struct child_watch *watch, const int *orphans)
{
    uint64_t cpu_ns = 0;
    for (ptrdiff_t i = 0; i < arrlen(watch->roots); i++) {
        const struct process *root = watch->roots[i];
        /* Only a launched command keeps its pid after its end. */
        if (watch->orphans || !process_has_exited(root))
            cpu_ns += pid_cpu_times(process_pid(root)).reaped_ns;
        cpu_ns += measure_below(watch, root);
    }
    for (ptrdiff_t i = 0; watch->roots && i < arrlen(orphans); i++)
        cpu_ns += measure_descendant(watch, orphans[i]);
    return cpu_ns;
}

void child_watch_measure(struct child_watch *watch, int pid)
{
    struct process *process = NULL;
    error_free(process_open(pid, &process));
    if (!process)
        return;
    arrput(watch->roots, process);
    watch->due_ns = watch->start_ns + LEAST_INTERVAL_NS;
    watch->earlier_cpu_ns = measure_all(watch, NULL);
}

void child_watch_adopt_orphans(struct child_watch *watch)
{
    watch->orphans = orphans_adopt();
    watch->due_ns = watch->start_ns + LEAST_INTERVAL_NS;
}

uint64_t child_watch_due_ns(const struct child_watch *watch)
{
    return watch->due_ns;
}

int *child_watch_look(struct child_watch *watch)
{
    uint64_t now_ns = clock_monotonic_ns();
    uint64_t start_cpu_ns = clock_cpu_ns();
    int *orphans = watch->orphans ? orphans_collect(watch->orphans) : NULL;
    watch->probes_left = MAX_PROBES_PER_LOOK;
    uint64_t cpu_ns = measure_all(watch, orphans);
    /* A process that ends takes its time with it, unless its parent waits for it. */
    cpu_ns -= MIN(cpu_ns, watch->earlier_cpu_ns);
    watch->found.cpu_ns = MAX(watch->found.cpu_ns, cpu_ns);

    uint64_t age_ns = now_ns - watch->start_ns;
    uint64_t interval_ns = MAX(age_ns / INTERVALS_PER_AGE, LEAST_INTERVAL_NS);
    uint64_t rest_ns = MIN((clock_cpu_ns() - start_cpu_ns) * REST_PER_LOOK, age_ns);
    watch->due_ns = now_ns + MAX(MIN(interval_ns, CALM_INTERVAL_NS), rest_ns);
    return orphans;
}

static int find_python_among(const int *pids)
{
    for (ptrdiff_t i = 0; i < arrlen(pids); i++)
        if (runs_python(pids[i]))
            return pids[i];
    return 0;
}

struct unfollowed child_watch_finish(struct child_watch *watch, bool has_command_ended)
{
    AUTO(array) int *orphans = child_watch_look(watch);
    if (!has_command_ended || !orphans)
        return watch->found;
    /* An orphan may be about to exec, into Python or out of it. */
    uint64_t until_ns = clock_monotonic_ns() + PARTING_NS;
    while (orphans && clock_monotonic_ns() < until_ns) {
        clock_sleep_ns(PARTING_STEP_NS);
        arrfree(orphans);
        orphans = orphans_collect(watch->orphans);
    }
    watch->found.left_running_pid = find_python_among(orphans);
    return watch->found;
}
