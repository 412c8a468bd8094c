#include "capture/bpf/bpf_target.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/containers.h"
#include "base/small_map.h"
#include "base/units.h"
#include "capture/discovery.h"
#include "capture/python2.h"
#include "capture/title.h"
#include "cpython/gil.h"
#include "cpython/hooks.h"
#include "os/linux/proc.h"
#include "os/mount_guard.h"

/* At a faster rate the ticks cost more than the breakpoints. */
#define SHORTEST_LIGHT_PERIOD_NS (5 * NS_PER_MS)
/* After an exec, CPython takes a few milliseconds to reach its first bytecode. */
#define FIRST_PROBE_INTERVAL_NS (250 * NS_PER_US)
#define LAST_PROBE_INTERVAL_NS NS_PER_S
/* By then the dynamic linker has mapped the libraries, and the kernel will tell us of any more. */
#define LAST_ABSENT_INTERVAL_NS (30 * NS_PER_MS)
/* A new thread waits for the GIL once or twice before `threading` has it on its list. */
#define FIRST_NAMING_DELAY_NS NS_PER_MS
#define LAST_NAMING_AGE_NS (250 * NS_PER_MS)

struct bpf_target *bpf_target_new(struct bpf_context *shared, struct process *process,
                                  uint32_t exec_id, uint64_t since_ns)
{
    struct bpf_target *target = xalloc(sizeof(*target));
    *target = (struct bpf_target){
        .shared = shared,
        .process = process,
        .exec_id = exec_id,
        .since_ns = since_ns,
        .name = process_name(process),
        .command = process_command(process),
        .container_info = process_container_info(process),
        .peers = shared->options.requests ? peers_new(process) : NULL,
        .title_due_ns = UINT64_MAX,
        .next_probe_ns = UINT64_MAX,
        .next_naming_ns = UINT64_MAX,
    };
    return target;
}

void bpf_target_free(struct bpf_target *target)
{
    if (!target)
        return;
    /* The kernel deletes these entries too, but we may have added one after the exec generation
     * ended. */
    bpf_map_delete_elem(target->shared->programs->runtimes_fd, &target->exec_id);
    bpf_map_delete_elem(target->shared->programs->code_maps_fd, &target->exec_id);
    bpf_map_delete_elem(target->shared->programs->task_places_fd, &target->exec_id);
    bpf_map_delete_elem(target->shared->programs->census_places_fd, &target->exec_id);
    unwinder_clear(&target->unwinder);
    gc_watch_clear(&target->gc_watch);
    code_watch_clear(&target->code_watch);
    wall_accounting_free(target->accounting);
    lock_blame_free(target->lock_blame);
    loops_free(target->loops);
    request_tracker_free(target->requests);
    peers_free(target->peers);
    death_clear(&target->death);
    round_trips_clear(&target->round_trips);
    packages_clear(&target->packages);
    hmfree(target->threads);
    container_info_free(target->container_info);
    process_free(target->process);
    error_free(target->refusal);
    free(target->command);
    free(target->name);
    free(target);
}

/* Replacing an entry costs any walk that is under way in it. */
static void install_runtime(const struct bpf_target *target)
{
    struct programs *programs = target->shared->programs;
    uint8_t installed[sizeof(target->runtime)];
    if (bpf_map_lookup_elem(programs->runtimes_fd, &target->exec_id, installed) == 0 &&
        memcmp(installed, (const uint8_t *)&target->runtime, sizeof(installed)) == 0)
        return;
    if (bpf_map_update_elem(programs->runtimes_fd, &target->exec_id, &target->runtime, BPF_ANY) !=
        0)
        programs->controls->targets_full = 1;
}

/* A runtime that has not started is installed too, so that its first frames are not missed. No
 * stack can come of a wrong runtime: the kernel uses only a thread state that names the running
 * thread. */
static void find_runtime(struct bpf_target *target)
{
    if (target->state != RUNTIME_ABSENT &&
        runtime_check(process_memory(target->process), &target->runtime) == RUNTIME_LIVE) {
        target->state = RUNTIME_LIVE;
        return;
    }
    struct python found;
    AUTO(error) struct error *refusal = discover_python(target->process, &found, NULL);
    if (!refusal)
        refusal = python2_check_mode(&target->shared->options, process_pid(target->process),
                                     &found.version);
    /* After an exec whose record we have yet to read, the probe saw the next program. */
    if (!programs_has_exec_id(target->shared->programs, (uint32_t)process_pid(target->process),
                              target->exec_id))
        return;
    /* An earlier refusal says more than that the process has ended since. */
    if (target->refusal && refusal && refusal->kind == ERROR_NO_PROCESS)
        return;
    error_free(target->refusal);
    target->refusal = TAKE(refusal);
    if (target->refusal || found.state == RUNTIME_ABSENT) {
        target->state = MIN(target->state, RUNTIME_NOT_STARTED);
        return;
    }
    target->state = found.state;
    target->runtime = found.runtime;
    target->sought_gc_hook = false;
    install_runtime(target);
}

/* Returns false if there is more to do, as while the main interpreter is still being made. */
static bool finish_setup(struct bpf_target *target, uint64_t now_ns)
{
    struct memory *memory = process_memory(target->process);
    struct runtime *runtime = &target->runtime;
    remote_addr interp = target->state == RUNTIME_LIVE ? runtime_main_interp(memory, runtime) : 0;
    if (!interp)
        return false;
    runtime->main_gil = gil_address(memory, runtime, interp);
    /* Before the ticks begin, so that attaching replaces no entry under them. */
    if (!runtime->gc_hook.function && !target->sought_gc_hook) {
        runtime->gc_hook = hook_find_gc(memory, runtime);
        target->sought_gc_hook = true;
    }
    install_runtime(target);
    /* The first breakpoint on a machine takes an RCU grace period, which must not delay the ticks.
     */
    if (!target->shared->sink)
        return false;
    gc_watch_set_hook(&target->gc_watch, target->shared->programs, target->process,
                      runtime->gc_hook.function);
    code_watch_set_hook(&target->code_watch, target->shared->programs, target->exec_id,
                        hook_find_code_death(memory, runtime), now_ns);
    return runtime->main_gil != 0;
}

void bpf_target_probe(struct bpf_target *target, uint64_t now_ns)
{
    target->next_probe_ns = UINT64_MAX;
    if (process_has_exited(target->process))
        return;
    find_runtime(target);
    if (target->shared->code_maps && target->state != RUNTIME_ABSENT) {
        struct code_maps *maps = target->shared->code_maps;
        unwinder_clear(&target->unwinder);
        target->unwinder = (struct unwinder){
            .modules = code_maps_modules(maps),
            .process = target->process,
            .runtime = &target->runtime,
            .ranges = code_maps_install(maps, target->exec_id, target->process, &target->runtime)};
    }
    if (finish_setup(target, now_ns))
        return;

    /* On a whole host a process is found by a tick, so it is already past its start-up. */
    bool is_other_program = target_selector_is_host_wide(&target->shared->options.selector) &&
                            target->state == RUNTIME_ABSENT;
    uint64_t least_ns = is_other_program ? LAST_ABSENT_INTERVAL_NS : FIRST_PROBE_INTERVAL_NS;
    uint64_t interval_ns = MAX(target->probe_interval_ns + target->probe_interval_ns / 2, least_ns);
    target->probe_interval_ns = MIN(interval_ns, LAST_PROBE_INTERVAL_NS);
    if (target->state != RUNTIME_ABSENT || interval_ns <= LAST_ABSENT_INTERVAL_NS ||
        (target->refusal && mount_guard_is_stuck()))
        target->next_probe_ns = now_ns + target->probe_interval_ns;
}

void bpf_target_probe_soon(struct bpf_target *target)
{
    target->next_probe_ns = target->probe_interval_ns = 0;
}

static void read_title(struct bpf_target *target, uint64_t now_ns)
{
    const struct bpf_context *shared = target->shared;
    AUTO(heap) char *command = process_command(target->process);
    /* After an exec whose record we have yet to read, the command line is the next program's. */
    if (programs_has_exec_id(shared->programs, (uint32_t)process_pid(target->process),
                             target->exec_id))
        id_registry_retitle_process(shared->registry, now_ns, target->id, command);
    target->title_due_ns = title_due_ns(target->since_ns, now_ns);
}

/* A whole host has many idle processes, and only one that runs can change its title. */
void bpf_target_poll_title(struct bpf_target *target, uint64_t now_ns)
{
    target->ticked_since_title |= target->ticked;
    bool is_young = target->title_due_ns < target->since_ns + 2 * TITLE_LAST_DELAY_NS;
    if (now_ns < target->title_due_ns ||
        !(is_young || target->ticked_since_title || target->accounting))
        return;
    target->ticked_since_title = false;
    read_title(target, now_ns);
}

/* Where walks are frequent, the breakpoints are a small part of the cost, and the code watch saves
 * more than they take. */
static bool wants_breakpoints(const struct bpf_target *target)
{
    const struct capture_options *options = &target->shared->options;
    bool walks_between_ticks = options->mode == MODE_WALL || options->requests;
    return !options->omits_pauses || options->period_ns < SHORTEST_LIGHT_PERIOD_NS ||
           (target->code_watch.hook && walks_between_ticks);
}

void bpf_target_poll_watches(struct bpf_target *target, uint64_t now_ns)
{
    const struct programs *programs = target->shared->programs;
    if (target->ticked)
        gc_watch_poll(&target->gc_watch, programs, target->process, wants_breakpoints(target),
                      now_ns);
    target->ticked = false;
    if (target->gc_watch.is_suspended)
        code_watch_suspend(&target->code_watch, now_ns);
    code_watch_poll(&target->code_watch, programs, target->process, now_ns);
}

void bpf_target_announce(struct bpf_target *target, uint64_t time_ns)
{
    const struct bpf_context *shared = target->shared;
    bool is_python = target->state != RUNTIME_ABSENT;
    char version[VERSION_TEXT_BYTES];
    version_text(&target->runtime.version, version);
    struct process_event process = {
        .pid = process_pid(target->process),
        .ppid = target->ppid,
        .command = target->command,
        .python = is_python ? version : "",
        .ns_pid = target->ns_pid,
        .cgroup = target->container_info->cgroup,
        .container = target->container_info->container,
        .pod = target->container_info->pod,
        .names = target->container_info->names,
    };
    if (target->id) /* it was a mere ancestor until now */
        id_registry_end_process(shared->registry, time_ns, target->id);
    target->id = id_registry_add_process(shared->registry, time_ns, process);
    target->announced_python = is_python;
    python2_explain(&shared->options, process.pid, &target->runtime.version,
                    &target->shared->said_python2);
    target->title_due_ns = title_due_ns(target->since_ns, time_ns);
    if (is_python && shared->requests)
        target->requests = request_tracker_new(shared->requests, shared->sink,
                                               definitions_tables(shared->definitions), time_ns);
    if (is_python && shared->options.mode == MODE_WALL)
        target->accounting = wall_accounting_new(bpf_target_sink(target), shared->options.period_ns,
                                                 time_ns, definitions_tables(shared->definitions));
    if (target->accounting)
        target->lock_blame = lock_blame_new(bpf_target_sink(target), shared->options.period_ns,
                                            time_ns, definitions_tables(shared->definitions));
    if (is_python && shared->options.async_aware)
        target->loops = loops_new(&shared->options, target->process, &target->runtime,
                                  bpf_target_sink(target), definitions_tables(shared->definitions));
}

struct sink *bpf_target_sink(const struct bpf_target *target)
{
    return target->requests ? request_tracker_sink(target->requests) : target->shared->sink;
}

void bpf_target_cut(struct bpf_target *target, uint64_t watermark_ns)
{
    if (target->accounting)
        wall_accounting_cut(target->accounting, watermark_ns);
    if (target->lock_blame)
        lock_blame_cut(target->lock_blame, watermark_ns);
    round_trips_flush(&target->round_trips, 0, bpf_target_sink(target));
    if (target->requests)
        request_tracker_cut(target->requests, watermark_ns);
}

static void end_inferred_pauses(struct bpf_target *target)
{
    for (ptrdiff_t i = 0; i < hmlen(target->threads); i++)
        inferred_pause_end(&target->threads[i].pause, target->shared->sink);
}

void bpf_target_flush(struct bpf_target *target, uint64_t time_ns)
{
    end_inferred_pauses(target);
    round_trips_flush(&target->round_trips, 0, bpf_target_sink(target));
    if (target->accounting)
        wall_accounting_end(target->accounting, time_ns);
    if (target->lock_blame)
        lock_blame_end(target->lock_blame, time_ns);
    if (target->loops)
        loops_end(target->loops, time_ns);
    if (target->requests)
        request_tracker_end(target->requests, time_ns);
}

void bpf_target_leave_epoch(struct bpf_target *target, struct stack_copier *copier)
{
    end_inferred_pauses(target);
    target->gc_inference = (struct gc_inference){0};
    death_carry(&target->death, copier);
    for (ptrdiff_t i = 0; i < hmlen(target->threads); i++)
        target->threads[i].peer_ns = 0;
    if (target->peers)
        peers_forget(target->peers);
    if (target->accounting)
        wall_accounting_carry(target->accounting, copier);
    if (target->lock_blame)
        lock_blame_carry(target->lock_blame, copier);
    if (target->loops)
        loops_carry(target->loops, copier);
    if (target->requests)
        request_tracker_carry(target->requests, copier);
    for (ptrdiff_t i = 0; target->requests && i < hmlen(target->threads); i++)
        target->threads[i].request_labels =
            stack_copier_copy_labels(copier, target->threads[i].request_labels);
}

struct bpf_target_thread *bpf_target_thread(struct bpf_target *target, uint32_t tid)
{
    return hmfindp(target->threads, tid);
}

bool bpf_target_lose_track(struct bpf_target *target, uint32_t tid, uint64_t time_ns)
{
    if (!wall_accounting_lose_track(target->accounting, (int)tid, time_ns))
        return false;
    const struct bpf_target_thread *thread = bpf_target_thread(target, tid);
    if (thread)
        lock_blame_lose_track(target->lock_blame, thread->id, time_ns);
    return true;
}

void bpf_target_end_thread(struct bpf_target *target, uint32_t tid, uint64_t time_ns)
{
    if (target->accounting)
        wall_accounting_end_thread(target->accounting, (int)tid, time_ns);
    struct bpf_target_thread *thread = bpf_target_thread(target, tid);
    if (!thread)
        return;
    inferred_pause_end(&thread->pause, target->shared->sink);
    if (target->lock_blame)
        lock_blame_end_thread(target->lock_blame, thread->id, time_ns);
    round_trips_flush(&target->round_trips, thread->id, bpf_target_sink(target));
    if (target->loops)
        loops_end_thread(target->loops, thread->id, time_ns);
    if (target->requests)
        request_tracker_end_thread(target->requests, thread->id, time_ns);
    id_registry_end_thread(target->shared->registry, time_ns, thread->id);
    (void)hmdel(target->threads, tid);
}

/* Records arrive late, and the ident of a thread that has ended soon passes to a new one, as a pid
 * does to a new process. */
static char *read_name(struct bpf_target *target, uint32_t tid, uint64_t ident)
{
    struct memory *memory = process_memory(target->process);
    bool is_c_thread = !ident && (int)tid != process_pid(target->process);
    AUTO(heap)
    char *name = is_c_thread
                     ? process_thread_name(target->process, (int)tid)
                     : thread_names_find(&target->thread_names, memory, &target->runtime, ident);
    bool is_there = name && process_has_thread(target->process, (int)tid) &&
                    !process_has_exited(target->process);
    return is_there ? TAKE(name) : NULL;
}

void bpf_target_add_thread(struct bpf_target *target, uint32_t tid, uint64_t ident,
                           uint64_t time_ns)
{
    bpf_target_add_named_thread(target, tid, ident, time_ns, NULL);
}

void bpf_target_add_named_thread(struct bpf_target *target, uint32_t tid, uint64_t ident,
                                 uint64_t time_ns, const char *found_name)
{
    struct bpf_target_thread *known = bpf_target_thread(target, tid);
    if (known && !known->ident && ident) { /* it had been seen only in C */
        known->ident = ident;
        if (target->accounting)
            wall_accounting_identify(target->accounting, (int)tid, known->id, ident);
        AUTO(heap) char *name = read_name(target, tid, ident);
        if (name)
            id_registry_name_thread(target->shared->registry, time_ns, known->id, name);
    }
    if (known && (known->ident == ident || !ident))
        return;
    if (known) /* the exit of an earlier thread with this id was lost to a full ring */
        bpf_target_end_thread(target, tid, time_ns);

    AUTO(heap)
    char *name = found_name ? xstrdup(found_name) : read_name(target, tid, ident);
    /* `threading` will call the first thread so, if it is ever imported. */
    const char *fallback = (int)tid == process_pid(target->process) ? "MainThread" : "";
    struct bpf_target_thread thread = {
        .key = tid,
        .id = id_registry_add_thread(target->shared->registry, time_ns, target->id, (int)tid,
                                     name ? name : fallback),
        .ident = ident,
        .nameless_since_ns = name || *fallback ? 0 : time_ns,
    };
    if (thread.nameless_since_ns)
        target->next_naming_ns = MIN(target->next_naming_ns, time_ns + FIRST_NAMING_DELAY_NS);
    hmputs(target->threads, thread);
    if (target->accounting)
        wall_accounting_identify(target->accounting, (int)tid, thread.id, ident);
}

static void name_new_thread(struct bpf_target *target, struct bpf_target_thread *thread,
                            uint64_t now_ns)
{
    AUTO(heap) char *name = read_name(target, thread->key, thread->ident);
    if (name)
        id_registry_name_thread(target->shared->registry, now_ns, thread->id, name);
    uint64_t age_ns = now_ns - MIN(now_ns, thread->nameless_since_ns);
    thread->next_naming_ns = now_ns + MAX(age_ns / 2, FIRST_NAMING_DELAY_NS);
    if (name || age_ns > LAST_NAMING_AGE_NS)
        thread->nameless_since_ns = 0;
}

void bpf_target_name_new_threads(struct bpf_target *target, uint64_t now_ns)
{
    if (now_ns < target->next_naming_ns)
        return;
    target->next_naming_ns = UINT64_MAX;
    for (ptrdiff_t i = 0; i < hmlen(target->threads); i++) {
        struct bpf_target_thread *thread = &target->threads[i];
        if (!thread->nameless_since_ns)
            continue;
        if (thread->next_naming_ns <= now_ns)
            name_new_thread(target, thread, now_ns);
        if (thread->nameless_since_ns)
            target->next_naming_ns = MIN(target->next_naming_ns, thread->next_naming_ns);
    }
}

/* A name is usually set as its thread starts. Later it is read now and then, and less often where
 * there are many threads. */
static bool is_name_due(struct bpf_target_thread *thread, size_t thread_count)
{
    enum {
        EAGER_ROUNDS = 2,
        CALM_ROUNDS = 8,
        NAMES_PER_ROUND = 32,
    };
    uint32_t round = thread->naming_rounds++;
    return round < EAGER_ROUNDS ||
           (round + thread->id) % MAX(CALM_ROUNDS, thread_count / NAMES_PER_ROUND) == 0;
}

void bpf_target_name_threads(struct bpf_target *target, bool is_last_chance, uint64_t now_ns)
{
    for (ptrdiff_t i = 0; i < hmlen(target->threads); i++) {
        struct bpf_target_thread *thread = &target->threads[i];
        if (!thread->seen || !(is_name_due(thread, hmlenu(target->threads)) || is_last_chance))
            continue;
        thread->seen = false;
        AUTO(heap) char *name = read_name(target, thread->key, thread->ident);
        if (name)
            id_registry_name_thread(target->shared->registry, now_ns, thread->id, name);
    }
}
