#include "capture/async/task_watch.h"

#include <string.h>

#include "base/containers.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/async/task_reader.h"
#include "capture/discovery.h"
#include "os/clock.h"

#define SLICE_NS (2 * NS_PER_MS)
#define LEAST_GAP_NS (10 * NS_PER_MS)
#define IMPORT_GAP_NS (50 * NS_PER_MS)
#define MOST_DEFERRED_NS (10 * NS_PER_MS)
#define NEVER UINT64_MAX

enum {
    REST_PER_WORK = 50,   /* so passes take 2% of a CPU */
    REST_PER_PROBE = 200, /* so probes for an import take 0.5% of a CPU */
    INSTALMENTS = 8,
    MAX_NAMED_GROUPS = 1024,
};

/* Tasks with one stack, whose names differ at most in their numbers. */
struct group {
    struct group_key {
        uint64_t stack;
        uint64_t pattern_hash;
    } key;
    char *name;
    uint32_t count;
    uint64_t since_ns; /* the group's time has been sent up to here */
};

/* The repeated scan of one kind of task in one process. */
struct task_scan {
    struct task_reader *reader;
    struct group *groups; /* stb_ds hash map: what the last pass found */
    bool is_imported;
    bool in_pass;
    uint64_t began_ns;
    uint64_t cost_ns; /* CPU time that no gap has made up for yet */
    uint64_t due_ns;
};

struct watched {
    process_id id;
    struct process *process;
    struct python python;
    struct task_scan scans[TASK_KIND_COUNT];
};

struct task_watch {
    struct sink sink;
    struct sink *next;
    struct tables *tables;
    struct page_cache *pages;
    struct {
        process_id key;
        struct watched *value; /* NULL for one that cannot be read */
    } * processes;
    struct {
        uint64_t key;
    } * request_waits; /* a set of own_frames_hash() */
    uint64_t period_ns;
    uint64_t passes;
    size_t turn;
    bool has_explained;
};

/* A request's task has its parent's frames below its own, with a marker in between. */
static uint64_t own_frames_hash(const struct tables *tables, process_id process, stack_id stack)
{
    uint64_t hash = process;
    for (; stack; stack = tables_stack(tables, stack).caller) {
        frame_id frame = tables_stack(tables, stack).frame;
        if (tables_frame(tables, frame).kind == FRAME_MARKER)
            break;
        hash = stbds_hash_bytes(&frame, sizeof(frame), hash);
    }
    return hash;
}

static void send_group(struct task_watch *watch, process_id process, struct group *group,
                       uint64_t until_ns)
{
    if (until_ns <= group->since_ns)
        return;
    struct task_event task = {
        process, (stack_id)group->key.stack, until_ns - group->since_ns, group->count, group->name,
        0};
    uint64_t hash = own_frames_hash(watch->tables, process, task.stack);
    if (hmgeti(watch->request_waits, hash) < 0)
        sink_send(watch->next, &(struct event){EVENT_TASK, group->since_ns, .task = task});
    group->since_ns = until_ns;
}

static void send_all(struct task_watch *watch, const struct watched *watched, uint64_t until_ns)
{
    for (size_t kind = 0; watched && kind < TASK_KIND_COUNT; kind++)
        for (ptrdiff_t i = 0; i < hmlen(watched->scans[kind].groups); i++)
            send_group(watch, watched->id, &watched->scans[kind].groups[i], until_ns);
}

static void groups_free(struct group **groups)
{
    for (ptrdiff_t i = 0; i < hmlen(*groups); i++)
        free((*groups)[i].name);
    hmfree(*groups);
}

static struct group *group_tasks(struct tables *tables, const struct seen_task *tasks)
{
    struct group *groups = NULL;
    for (const struct seen_task *task = tasks; task < tasks + arrlen(tasks); task++) {
        if (task->state == TASK_RUNNING)
            continue;
        /* Names that are all different, such as ids of requests, would fold into nothing. */
        AUTO(heap)
        char *pattern = hmlen(groups) < MAX_NAMED_GROUPS ? text_pattern(task->name) : xstrdup("*");
        struct group_key key = {task->stack, stbds_hash_bytes(pattern, strlen(pattern), 0)};
        if (!key.stack)
            key.stack = tables_add_stack(tables, 0, tables_add_marker(tables, MARKER_UNKNOWN));
        if (hmgeti(groups, key) < 0)
            hmputs(groups, ((struct group){key, xstrdup(task->name), 0, 0}));
        struct group *group = hmgetp(groups, key);
        group->count++;
        if (strcmp(group->name, task->name) != 0) {
            free(group->name);
            group->name = TAKE(pattern);
        }
    }
    return groups;
}

/* A group that has not changed goes on, so parked tasks cost one event a second. */
static void adopt_pass(struct task_watch *watch, process_id process, struct task_scan *scan)
{
    struct group *groups = group_tasks(watch->tables, task_reader_tasks(scan->reader));
    uint64_t change_ns = scan->began_ns;
    for (ptrdiff_t i = 0; i < hmlen(scan->groups); i++)
        change_ns = MAX(change_ns, scan->groups[i].since_ns);
    for (ptrdiff_t i = 0; i < hmlen(groups); i++)
        groups[i].since_ns = change_ns;
    for (struct group *old = scan->groups; old < scan->groups + hmlen(scan->groups); old++) {
        struct group *now = hmgetp_null(groups, old->key);
        if (now && now->count == old->count && strcmp(now->name, old->name) == 0)
            now->since_ns = old->since_ns;
        else
            send_group(watch, process, old, change_ns);
    }
    groups_free(&scan->groups);
    scan->groups = groups;
}

/* One reason is enough for a host full of such processes. */
static void explain(struct task_watch *watch, const struct process *process, const char *reason)
{
    if (!watch->has_explained)
        log_message("process %d: %s", process_pid(process), reason);
    watch->has_explained = true;
}

static void watched_free(struct watched *watched)
{
    if (!watched)
        return;
    for (size_t kind = 0; kind < TASK_KIND_COUNT; kind++) {
        groups_free(&watched->scans[kind].groups);
        task_reader_free(watched->scans[kind].reader);
    }
    process_free(watched->process);
    free(watched);
}
DEFINE_AUTO(watched)

/* The interpreter is probed for later, as part of the rate-limited work. */
static struct watched *watched_open(const struct process_event *event)
{
    AUTO(watched) struct watched *watched = xalloc(sizeof(*watched));
    watched->id = event->id;
    AUTO(error) struct error *gone = process_open(event->pid, &watched->process);
    return gone ? NULL : TAKE(watched);
}

static enum task_pass begin_pass(struct task_watch *watch, struct watched *watched,
                                 enum task_kind kind)
{
    struct task_scan *scan = &watched->scans[kind];
    if (watched->python.state != RUNTIME_LIVE) {
        AUTO(error) struct error *error = discover_python(watched->process, &watched->python, NULL);
        if (error || watched->python.state != RUNTIME_LIVE)
            return PASS_NOT_IMPORTED;
    }
    if (!scan->reader) {
        struct task_source source = {watched->process, &watched->python.runtime, watch->pages, kind,
                                     .thorough = false};
        AUTO(error) struct error *refusal = task_reader_new(source, &scan->reader);
        if (refusal) {
            explain(watch, watched->process, refusal->message);
            return PASS_IMPOSSIBLE;
        }
        task_reader_use_tables(scan->reader, watch->tables);
    }
    enum task_pass pass = task_reader_begin(scan->reader);
    if (pass == PASS_IMPOSSIBLE)
        explain(watch, watched->process, TASKS_IMPOSSIBLE);
    return pass;
}

static struct task_scan *scan_at(const struct task_watch *watch, size_t index)
{
    struct watched *watched = watch->processes[index / TASK_KIND_COUNT].value;
    return watched ? &watched->scans[index % TASK_KIND_COUNT] : NULL;
}

static size_t scan_count(const struct task_watch *watch)
{
    return hmlenu(watch->processes) * TASK_KIND_COUNT;
}

/* A pass that finds new code costs several times the usual. The cost is spread over the next few
 * gaps, to avoid one long gap just when something has changed. */
static uint64_t amortize_cost(struct task_scan *scan)
{
    uint64_t deferred_ns = MIN(scan->cost_ns - scan->cost_ns / INSTALMENTS, MOST_DEFERRED_NS);
    uint64_t charged_ns = scan->cost_ns - deferred_ns;
    scan->cost_ns = deferred_ns;
    return charged_ns;
}

/* Scans of one sort share a budget. The gaps vary from a half to one and a half times their mean,
 * by the golden ratio, so that no periodic program stays in phase with them. */
static uint64_t gap_after(struct task_watch *watch, struct task_scan *scan)
{
    size_t sharers = 0;
    for (size_t i = 0; i < scan_count(watch); i++)
        sharers += scan_at(watch, i) && scan_at(watch, i)->is_imported == scan->is_imported;
    uint64_t cost_ns = amortize_cost(scan);
    if (!scan->is_imported)
        return MAX(IMPORT_GAP_NS, MIN(cost_ns, SLICE_NS) * REST_PER_PROBE * sharers);
    uint64_t mean_ns = MAX(MAX(watch->period_ns, LEAST_GAP_NS), cost_ns * REST_PER_WORK * sharers);
    return mean_ns / 2 + mean_ns * (++watch->passes * 618 % 1000) / 1000;
}

static void work_on(struct task_watch *watch, struct watched *watched, enum task_kind kind,
                    uint64_t start_ns)
{
    struct task_scan *scan = &watched->scans[kind];
    uint64_t start_cpu_ns = clock_cpu_ns();
    if (!scan->in_pass) {
        enum task_pass pass = begin_pass(watch, watched, kind);
        scan->in_pass = scan->is_imported = pass == PASS_BEGUN;
        scan->began_ns = start_ns;
        if (pass == PASS_IMPOSSIBLE) {
            scan->due_ns = NEVER;
            return;
        }
    }
    while (scan->in_pass && clock_monotonic_ns() < start_ns + SLICE_NS) {
        scan->in_pass = task_reader_step(scan->reader);
        if (!scan->in_pass)
            adopt_pass(watch, watched->id, scan);
    }
    scan->cost_ns += clock_cpu_ns() - start_cpu_ns;
    if (!scan->in_pass)
        scan->due_ns = clock_monotonic_ns() + gap_after(watch, scan);
}

void task_watch_work(struct task_watch *watch)
{
    uint64_t now_ns = clock_monotonic_ns();
    uint64_t end_ns = now_ns + SLICE_NS;
    for (size_t left = scan_count(watch); left && now_ns < end_ns; left--) {
        size_t index = watch->turn++ % scan_count(watch);
        if (!scan_at(watch, index) || scan_at(watch, index)->due_ns > now_ns)
            continue;
        work_on(watch, watch->processes[index / TASK_KIND_COUNT].value, index % TASK_KIND_COUNT,
                now_ns);
        now_ns = clock_monotonic_ns();
    }
}

uint64_t task_watch_due_ns(const struct task_watch *watch)
{
    uint64_t due_ns = NEVER;
    for (size_t i = 0; i < scan_count(watch); i++)
        due_ns = scan_at(watch, i) ? MIN(due_ns, scan_at(watch, i)->due_ns) : due_ns;
    return due_ns;
}

/* The old tables are still there, so what is known is carried over. */
static void change_tables(struct task_watch *watch, struct tables *tables)
{
    struct stack_copier copier = {.from = watch->tables, .to = tables};
    for (size_t i = 0; i < scan_count(watch); i++) {
        struct task_scan *scan = scan_at(watch, i);
        if (!scan || !scan->reader)
            continue;
        struct group *old = TAKE(scan->groups);
        for (ptrdiff_t j = 0; j < hmlen(old); j++) {
            struct group group = old[j];
            group.key.stack = stack_copier_copy(&copier, (stack_id)group.key.stack);
            hmputs(scan->groups, group);
        }
        hmfree(old);
        task_reader_use_tables(scan->reader, tables);
        scan->in_pass = false;
    }
    stack_copier_reset(&copier);
    hmfree(watch->request_waits);
    watch->tables = tables;
}

static void take(struct sink *sink, const struct event *event)
{
    struct task_watch *watch = (struct task_watch *)sink;
    if (event->type == EVENT_WATERMARK || event->type == EVENT_END) {
        for (ptrdiff_t i = 0; i < hmlen(watch->processes); i++)
            send_all(watch, watch->processes[i].value, event->time_ns);
    } else if (event->type == EVENT_EXIT && !event->exit.thread) {
        AUTO(watched) struct watched *watched = hmget(watch->processes, event->exit.process);
        send_all(watch, watched, event->time_ns);
        (void)hmdel(watch->processes, event->exit.process);
    } else if (event->type == EVENT_PROCESS && event->process.python[0] &&
               hmgeti(watch->processes, event->process.id) < 0) {
        hmput(watch->processes, event->process.id, watched_open(&event->process));
    } else if (event->type == EVENT_EPOCH) {
        /* The tables are the backend's own, and it does not mind what else they hold. */
        change_tables(watch, (struct tables *)event->epoch.tables);
    } else if (event->type == EVENT_TASK) {
        uint64_t hash = own_frames_hash(watch->tables, event->task.process, event->task.stack);
        hmputs(watch->request_waits, (__typeof__(*watch->request_waits)){hash});
    } else if (event->type == EVENT_START) {
        watch->period_ns = event->start.period_ns;
    }
    sink_send(watch->next, event);
}

struct task_watch *task_watch_new(bool is_quiet, struct sink *next)
{
    struct task_watch *watch = xalloc(sizeof(*watch));
    *watch = (struct task_watch){
        .sink.take = take, .next = next, .has_explained = is_quiet, .pages = page_cache_new()};
    return watch;
}

struct sink *task_watch_sink(struct task_watch *watch)
{
    return &watch->sink;
}

void task_watch_free(struct task_watch *watch)
{
    if (!watch)
        return;
    for (ptrdiff_t i = 0; i < hmlen(watch->processes); i++)
        watched_free(watch->processes[i].value);
    hmfree(watch->processes);
    hmfree(watch->request_waits);
    page_cache_free(watch->pages);
    free(watch);
}
