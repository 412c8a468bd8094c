#include "capture/read/read_targets.h"

#include "base/containers.h"
#include "base/log.h"
#include "base/units.h"
#include "capture/discovery.h"
#include "capture/python2.h"
#include "os/clock.h"

#define FIRST_PROBE_INTERVAL_NS NS_PER_MS
#define LAST_PROBE_INTERVAL_NS (500 * NS_PER_MS)
#define LEAST_SEARCH_INTERVAL_NS (10 * NS_PER_MS)
#define LAST_SEARCH_INTERVAL_NS (500 * NS_PER_MS)

enum {
    SEARCH_TIME_SHARE = 25, /* the search for descendants gets this fraction of our time */
    /* On a busy machine, time spent searching makes the ticks late. */
    IMPLIED_SEARCH_TIME_SHARE = 150,
    MAX_REFUSAL_MESSAGES = 5,
};

struct read_target {
    struct process *process;
    int ppid;
    bool is_named;                   /* by the user */
    struct pauser *pauser;           /* NULL if it may not be read */
    process_id id;                   /* 0 until it has been announced */
    struct process_sampler *sampler; /* NULL until it runs CPython */
    struct runtime runtime;          /* the one that the sampler reads */
    bool was_refused;
    uint64_t next_probe_ns;
    uint64_t probe_interval_ns;
};

struct read_targets {
    struct read_context *shared;
    struct {
        int key; /* pid */
        struct read_target *value;
    } * items;
    uint64_t next_search_ns;
    bool has_python;
    uint64_t give_up_ns;
    struct error *why_no_python;
    unsigned refusals;
};

struct read_targets *read_targets_new(struct read_context *shared)
{
    struct read_targets *targets = xalloc(sizeof(*targets));
    *targets = (struct read_targets){.shared = shared, .give_up_ns = UINT64_MAX};
    return targets;
}

static void read_target_free(struct read_target *target)
{
    process_sampler_free(target->sampler);
    pauser_free(target->pauser);
    process_free(target->process);
    free(target);
}

void read_targets_free(struct read_targets *targets)
{
    if (!targets)
        return;
    for (ptrdiff_t i = 0; i < hmlen(targets->items); i++)
        read_target_free(targets->items[i].value);
    hmfree(targets->items);
    error_free(targets->why_no_python);
    free(targets);
}

static void end_image(struct read_targets *targets, struct read_target *target, uint64_t now_ns)
{
    if (target->sampler)
        process_sampler_end(target->sampler, now_ns);
    if (target->id)
        id_registry_end_process(targets->shared->registry, now_ns, target->id);
    process_sampler_free(TAKE(target->sampler));
    target->id = 0;
    target->next_probe_ns = target->probe_interval_ns = 0;
}

static void announce(struct read_targets *targets, struct read_target *target, const char *python,
                     uint64_t now_ns)
{
    AUTO(heap) char *command = process_command(target->process);
    AUTO(container_info)
    struct container_info *container_info = process_container_info(target->process);
    struct process_event process = {.pid = process_pid(target->process),
                                    .ppid = target->ppid,
                                    .command = command,
                                    .python = python,
                                    .cgroup = container_info->cgroup,
                                    .container = container_info->container,
                                    .pod = container_info->pod,
                                    .names = container_info->names};
    target->id = id_registry_add_process(targets->shared->registry, now_ns, process);
}

/* A tree's outputs show each process under its ancestors, whether they run Python or not. */
static void begin_image(struct read_targets *targets, struct read_target *target,
                        const struct python *python, uint64_t now_ns)
{
    AUTO(array) struct read_target **ancestors = NULL;
    for (struct read_target *at = target; arrlen(ancestors) < hmlen(targets->items) &&
                                          (at = hmget(targets->items, at->ppid)) && !at->id;)
        arrput(ancestors, at);
    while (arrlen(ancestors))
        announce(targets, arrpop(ancestors), "", now_ns);

    char version[VERSION_TEXT_BYTES];
    version_text(&python->version, version);
    end_image(targets, target, now_ns); /* it may have been a mere ancestor until now */
    announce(targets, target, version, now_ns);
    python2_explain(&targets->shared->options, process_pid(target->process), &python->version,
                    &targets->shared->said_python2);
    target->runtime = python->runtime;
    target->sampler = process_sampler_new(targets->shared, target->process, target->pauser,
                                          &python->runtime, target->id);
}

/* The pauser comes first, so that any exec after the search is noticed. */
static struct error *examine(const struct read_targets *targets, struct read_target *target,
                             struct python *out)
{
    *out = (struct python){.state = RUNTIME_ABSENT};
    pauser_free(TAKE(target->pauser));
    TRY(pauser_open(target->process, &target->pauser));
    TRY(discover_python(target->process, out, NULL));
    if (out->state != RUNTIME_ABSENT)
        return python2_check_mode(&targets->shared->options, process_pid(target->process),
                                  &out->version);
    AUTO(heap) char *name = process_name(target->process);
    return error_not_python(process_pid(target->process), name);
}

/* After a vfork, the child has its parent's memory and none of its threads. */
static bool has_own_threads(struct process *process, const struct runtime *runtime)
{
    AUTO(located_threads) struct located_thread *threads = threads_locate(process, runtime);
    for (ptrdiff_t i = 0; i < arrlen(threads); i++)
        if (threads[i].tid)
            return true;
    return false;
}

/* Takes `why` over. */
static void note_failure(struct read_targets *targets, struct read_target *target,
                         struct error *why)
{
    bool is_refusal = why->kind != ERROR_NOT_PYTHON && why->kind != ERROR_NO_PROCESS;
    bool is_tree = target_selector_is_open(&targets->shared->options.selector);
    if (is_refusal && (is_tree || (target->is_named && targets->has_python)) &&
        !target->was_refused && targets->refusals++ < MAX_REFUSAL_MESSAGES)
        log_message("%s", why->message);
    target->was_refused |= is_refusal;
    if (!is_tree && target->is_named && why->kind == ERROR_UNSUPPORTED)
        targets->give_up_ns = 0;

    struct error *known = targets->why_no_python;
    if ((target->is_named || why->kind == ERROR_UNSUPPORTED) &&
        is_better_reason(why->kind, known)) {
        targets->why_no_python = why;
        why = known;
    }
    error_free(why);
}

/* Does nothing for a process that is a target already. */
static struct error *add(struct read_targets *targets, int pid, bool is_named,
                         struct read_target **out)
{
    AUTO(process) struct process *process = NULL;
    TRY((is_named ? open_past_launchers : process_open)(pid, &process));
    pid = process_pid(process);
    if ((*out = hmget(targets->items, pid)))
        return NULL;
    *out = xalloc(sizeof(**out));
    (*out)->ppid = process_parent(process);
    (*out)->process = TAKE(process);
    (*out)->is_named = is_named;
    hmput(targets->items, pid, *out);
    return NULL;
}

static void follow_delegate(struct read_targets *targets, struct read_target *launcher)
{
    int delegate = launcher->is_named ? process_delegate(launcher->process) : 0;
    struct read_target *added;
    if (delegate)
        error_free(add(targets, delegate, true, &added));
}

static void probe(struct read_targets *targets, struct read_target *target, uint64_t now_ns)
{
    target->probe_interval_ns = MIN(MAX(target->probe_interval_ns * 5 / 4, FIRST_PROBE_INTERVAL_NS),
                                    LAST_PROBE_INTERVAL_NS);
    target->next_probe_ns = now_ns + target->probe_interval_ns;
    /* A launcher may run a CPython of its own, and finalize it before it starts the real one. */
    if (target->sampler) {
        struct memory *memory = process_memory(target->process);
        if (target->is_named && runtime_check(memory, &target->runtime) == RUNTIME_NOT_STARTED)
            follow_delegate(targets, target);
        return;
    }
    struct python python;
    struct error *why = examine(targets, target, &python);
    if (why ? why->kind == ERROR_NOT_PYTHON : python.state == RUNTIME_NOT_STARTED)
        follow_delegate(targets, target);
    if (why && why->kind == ERROR_NO_PROCESS) {
        error_free(why);
        why = error_exited_early(process_pid(target->process));
    }
    if (why) {
        note_failure(targets, target, why);
        return;
    }
    targets->has_python = true;
    if (python.state == RUNTIME_LIVE && has_own_threads(target->process, &python.runtime))
        begin_image(targets, target, &python, now_ns);
}

/* An orphan is no longer a descendant of the process that was named, but its children count. */
static void search(struct read_targets *targets, uint64_t now_ns)
{
    uint64_t start_cpu_ns = clock_cpu_ns();
    for (ptrdiff_t i = hmlen(targets->items) - 1; i >= 0; i--) {
        struct read_target *target = targets->items[i].value;
        if (hmgeti(targets->items, target->ppid) >= 0)
            continue;
        AUTO(array) int *pids = process_descendants(target->process);
        for (ptrdiff_t j = 0; j < arrlen(pids); j++)
            if (hmgeti(targets->items, pids[j]) < 0)
                error_free(add(targets, pids[j], false, &target));
    }
    uint64_t share =
        targets->shared->options.selector.implied ? IMPLIED_SEARCH_TIME_SHARE : SEARCH_TIME_SHARE;
    uint64_t interval_ns = (clock_cpu_ns() - start_cpu_ns) * share;
    targets->next_search_ns =
        now_ns + MIN(MAX(interval_ns, LEAST_SEARCH_INTERVAL_NS), LAST_SEARCH_INTERVAL_NS);
}

static bool has_python_below(struct read_targets *targets)
{
    search(targets, clock_monotonic_ns());
    for (ptrdiff_t i = 0; i < hmlen(targets->items); i++) {
        struct python python;
        AUTO(error) struct error *why = examine(targets, targets->items[i].value, &python);
        if (!why)
            return true;
    }
    return false;
}

struct error *read_targets_add_running(struct read_targets *targets, int pid)
{
    struct read_target *target;
    struct python python;
    TRY(add(targets, pid, true, &target));
    const struct target_selector *selector = &targets->shared->options.selector;
    if (target_selector_is_open(selector))
        return NULL;
    AUTO(error) struct error *why = examine(targets, target, &python);
    targets->has_python |= !why;
    if (!why || why->kind != ERROR_NOT_PYTHON)
        return TAKE(why);
    if (!selector->implied || !has_python_below(targets))
        await_python(target->process, &targets->give_up_ns);
    return NULL;
}

struct error *read_targets_add_launched(struct read_targets *targets, int pid)
{
    struct read_target *target;
    return add(targets, pid, true, &target);
}

void read_targets_add_orphan(struct read_targets *targets, int pid)
{
    struct read_target *target;
    error_free(add(targets, pid, false, &target));
}

struct error *read_targets_poll(struct read_targets *targets, uint64_t now_ns)
{
    if (targets->shared->options.selector.subprocesses && now_ns >= targets->next_search_ns)
        search(targets, now_ns);
    for (ptrdiff_t i = 0; i < hmlen(targets->items); i++) {
        struct read_target *target = targets->items[i].value;
        if (process_has_exited(target->process)) {
            int pid = process_pid(target->process);
            if (!targets->why_no_python)
                note_failure(targets, target, error_exited_early(pid));
            end_image(targets, target, now_ns);
            read_target_free(target);
            (void)hmdel(targets->items, pid);
            i--; /* the last has taken its place */
            continue;
        }
        if (target->pauser && pauser_is_outdated(target->pauser))
            end_image(targets, target, now_ns);
        if (now_ns >= target->next_probe_ns)
            probe(targets, target, now_ns);
    }
    return now_ns >= targets->give_up_ns ? read_targets_outcome(targets) : NULL;
}

struct process_sampler **read_targets_samplers(const struct read_targets *targets)
{
    struct process_sampler **samplers = NULL;
    for (ptrdiff_t i = 0; i < hmlen(targets->items); i++)
        if (targets->items[i].value->sampler)
            arrput(samplers, targets->items[i].value->sampler);
    return samplers;
}

struct census read_targets_census(const struct read_targets *targets)
{
    struct census census = {.any = hmlen(targets->items) > 0};
    for (ptrdiff_t i = 0; i < hmlen(targets->items); i++) {
        census.named |= targets->items[i].value->is_named;
        census.python |= targets->items[i].value->sampler != NULL;
    }
    return census;
}

struct error *read_targets_outcome(const struct read_targets *targets)
{
    const struct error *why = targets->why_no_python;
    return targets->has_python || !why ? NULL : error_new(why->kind, "%s", why->message);
}
