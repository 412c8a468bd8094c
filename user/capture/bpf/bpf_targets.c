#include "capture/bpf/bpf_targets.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/containers.h"
#include "base/log.h"
#include "base/secrets.h"
#include "base/units.h"
#include "capture/discovery.h"
#include "capture/title.h"
#include "os/clock.h"
#include "os/linux/proc.h"

#define EXIT_POLL_INTERVAL_NS (100 * NS_PER_MS)
#define TREE_SWEEP_NS NS_PER_S
#define HOST_SWEEP_NS (30 * TREE_SWEEP_NS)

enum {
    MAX_REFUSAL_MESSAGES = 5,
    MAX_CACHED_CONTAINER_INFOS = 1024,
    EXITS_AT_ONCE = 256,
    MAX_DESCENDANT_ROUNDS = 8,
};

struct entry {
    uint32_t key; /* pid */
    bool is_awake;
    uint64_t due_ns;
    struct bpf_target *value;
};

struct bpf_targets {
    struct bpf_context *shared;
    struct cgroup_filter *cgroup_filter;
    bool host_wide;
    bool is_open; /* processes can join by themselves */
    int exits_fd;
    struct entry *targets; /* stb_ds hash map */
    struct {
        uint64_t key; /* as in struct process_record */
        struct container_info *value;
    } * container_infos; /* for processes that are gone before we can ask */
    uint64_t dropped;
    uint64_t last_polled_ns;
    uint64_t next_exit_poll_ns; /* for targets that have no descriptor to wait on */
    uint64_t next_sweep_ns;

    bool ran_python;
    uint64_t give_up_ns; /* on running targets that have no CPython */
    struct error *why_no_python;
    unsigned refusals;
};

struct error *bpf_targets_open(struct bpf_context *shared, struct bpf_targets **out)
{
    const struct target_selector *selector = &shared->options.selector;
    TRY(proc_check_namespace());
    AUTO(cgroup_filter) struct cgroup_filter *cgroup_filter = NULL;
    TRY(cgroup_filter_open(selector, &cgroup_filter));
    int exits_fd = epoll_create1(EPOLL_CLOEXEC);
    if (exits_fd < 0)
        return error_new(ERROR_FAILED, "cannot wait for processes: %s.", strerror(errno));
    *out = xalloc(sizeof(**out));
    **out = (struct bpf_targets){.shared = shared,
                                 .cgroup_filter = TAKE(cgroup_filter),
                                 .host_wide = target_selector_is_host_wide(selector),
                                 .is_open = target_selector_is_open(selector),
                                 .exits_fd = exits_fd,
                                 .give_up_ns = UINT64_MAX};
    return NULL;
}

static void forget_container_infos(struct bpf_targets *targets)
{
    for (ptrdiff_t i = 0; i < hmlen(targets->container_infos); i++)
        container_info_free(targets->container_infos[i].value);
    hmfree(targets->container_infos);
}

void bpf_targets_free(struct bpf_targets *targets)
{
    if (!targets)
        return;
    for (size_t i = 0; i < bpf_targets_count(targets); i++)
        bpf_target_free(bpf_targets_at(targets, i));
    hmfree(targets->targets);
    forget_container_infos(targets);
    close(targets->exits_fd);
    cgroup_filter_free(targets->cgroup_filter);
    error_free(targets->why_no_python);
    free(targets);
}

size_t bpf_targets_count(const struct bpf_targets *targets)
{
    return hmlenu(targets->targets);
}

struct bpf_target *bpf_targets_at(const struct bpf_targets *targets, size_t index)
{
    return targets->targets[index].value;
}

uint64_t bpf_targets_dropped(const struct bpf_targets *targets)
{
    return targets->dropped;
}

struct bpf_target *bpf_targets_of_pid(struct bpf_targets *targets, int pid)
{
    return hmget(targets->targets, (uint32_t)pid);
}

struct bpf_target *bpf_targets_next_awake(const struct bpf_targets *targets, size_t *index)
{
    for (size_t i = *index; i < bpf_targets_count(targets); i++) {
        if (targets->targets[i].is_awake) {
            *index = i + 1;
            return targets->targets[i].value;
        }
    }
    return NULL;
}

static struct entry *entry_of(struct bpf_targets *targets, const struct bpf_target *target)
{
    uint32_t pid = (uint32_t)process_pid(target->process);
    return hmgetp(targets->targets, pid);
}

void bpf_targets_wake(struct bpf_targets *targets, uint64_t time_ns)
{
    for (size_t i = 0; i < bpf_targets_count(targets); i++)
        if (targets->targets[i].due_ns <= time_ns)
            targets->targets[i].is_awake = true;
}

struct bpf_target *bpf_targets_find(struct bpf_targets *targets, uint32_t pid, uint32_t exec_id)
{
    struct entry *entry = hmgetp_null(targets->targets, pid);
    if (!entry)
        return NULL;
    entry->is_awake = true;
    struct bpf_target *target = entry->value;
    return target->exec_id == exec_id && target->announced_python ? target : NULL;
}

static void keep(struct bpf_targets *targets, struct bpf_target *target)
{
    uint32_t pid = (uint32_t)process_pid(target->process);
    hmputs(targets->targets, ((struct entry){pid, true, UINT64_MAX, target}));
    struct epoll_event exit = {EPOLLIN | EPOLLONESHOT,
                               {.u64 = (uint64_t)target->exec_id << 32 | pid}};
    target->is_polled =
        epoll_ctl(targets->exits_fd, EPOLL_CTL_ADD, process_exit_fd(target->process), &exit) != 0;
    if (target->is_polled && process_has_exited(target->process))
        target->exited_ns = clock_monotonic_ns();
}

static void note_why_no_python(struct bpf_targets *targets, const struct bpf_target *target)
{
    const struct error *refusal = target->refusal;
    /* Until its first exec, a launched command is a copy of the profiler, with our name. */
    enum error_kind kind = refusal           ? refusal->kind
                           : target->exec_id ? ERROR_NOT_PYTHON
                                             : ERROR_NO_PROCESS;
    bool is_telling = target->is_named || kind == ERROR_UNSUPPORTED;
    if (targets->ran_python || !is_telling || !is_better_reason(kind, targets->why_no_python))
        return;
    error_free(targets->why_no_python);
    int pid = process_pid(target->process);
    if (kind == ERROR_NO_PROCESS)
        targets->why_no_python = error_exited_early(pid);
    else if (!refusal)
        targets->why_no_python = error_not_python(pid, target->name);
    else
        targets->why_no_python = error_new(kind, "%s", refusal->message);
}

static void drop(struct bpf_targets *targets, struct bpf_target *target, uint64_t time_ns)
{
    uint32_t pid = (uint32_t)process_pid(target->process);
    note_why_no_python(targets, target);
    bpf_target_flush(target, time_ns);
    if (target->id)
        id_registry_end_process(targets->shared->registry, time_ns, target->id);
    /* We may have added the target after the kernel had seen its last thread go. */
    if (target->exited_ns && programs_has_exec_id(targets->shared->programs, pid, target->exec_id))
        programs_forget(targets->shared->programs, pid);
    (void)hmdel(targets->targets, pid);
    targets->dropped += target->announced_python;
    bpf_target_free(target);
}

/* A tree's outputs show each process under its ancestors, whether they run Python or not. */
static void announce_if_python(struct bpf_targets *targets, struct bpf_target *target,
                               uint64_t time_ns)
{
    if (target->state == RUNTIME_ABSENT || target->announced_python)
        return;
    targets->ran_python = true;
    if (!targets->shared->sink)
        return;
    AUTO(array) struct bpf_target **line = NULL;
    arrput(line, target);
    for (struct bpf_target *parent = target;
         !targets->host_wide && arrlenu(line) < bpf_targets_count(targets) &&
         (parent = bpf_targets_of_pid(targets, parent->ppid)) && !parent->id;)
        arrput(line, parent);
    while (arrlen(line)) {
        entry_of(targets, arrlast(line))->is_awake = true;
        bpf_target_announce(arrpop(line), MAX(time_ns, targets->shared->start_ns));
    }
}

static void probe(struct bpf_targets *targets, struct bpf_target *target)
{
    bool was_refused = target->refusal;
    uint64_t now_ns = clock_monotonic_ns();
    bpf_target_probe(target, now_ns);
    announce_if_python(targets, target, now_ns);
    if (targets->is_open && target->refusal && target->refusal->kind != ERROR_NO_PROCESS &&
        !was_refused && targets->refusals++ < MAX_REFUSAL_MESSAGES)
        log_message("%s", target->refusal->message);
}

/* Sets `*out` to NULL if the process is out of scope, or if the kernel has it already. */
static struct error *add_target(struct bpf_targets *targets, int pid, bool launched,
                                struct bpf_target **out)
{
    struct programs *programs = targets->shared->programs;
    struct process *process = NULL;
    *out = NULL;
    TRY(process_open(pid, &process));
    uint32_t key = (uint32_t)process_pid(process);
    struct target entry = {
        .exec_id = launched
                       ? 0
                       : __atomic_add_fetch(&programs->controls->last_exec_id, 1, __ATOMIC_SEQ_CST),
        .announced = true,
        .since_ns = clock_monotonic_ns(),
    };
    AUTO(bpf_target)
    struct bpf_target *target =
        bpf_target_new(targets->shared, process, entry.exec_id, entry.since_ns);
    target->ppid = process_parent(process);
    int own_id = thread_own_id(process, (int)key);
    target->ns_pid = own_id == (int)key ? 0 : own_id;
    if (!cgroup_filter_admits(targets->cgroup_filter, target->container_info))
        return NULL;
    if (bpf_map_update_elem(programs->targets_fd, &key, &entry, BPF_NOEXIST) != 0)
        return errno == EEXIST
                   ? NULL
                   : error_new(ERROR_FAILED, "cannot add process %d: %s.", pid, strerror(errno));
    keep(targets, *out = TAKE(target));
    return NULL;
}

/* The kernel adds the children of targets. So once a pass finds no new process, none is missing. */
static void add_descendants(struct bpf_targets *targets, const struct bpf_target *root)
{
    bool found = true;
    for (int round = 0; found && round < MAX_DESCENDANT_ROUNDS; round++) {
        found = false;
        AUTO(array) int *pids = process_descendants(root->process);
        for (ptrdiff_t i = 0; i < arrlen(pids); i++) {
            struct bpf_target *child;
            error_free(add_target(targets, pids[i], false, &child));
            if (child)
                probe(targets, child);
            found |= child != NULL;
        }
    }
}

struct error *bpf_targets_add_running(struct bpf_targets *targets, int pid)
{
    struct bpf_target *target;
    TRY(add_target(targets, pid, false, &target));
    if (!target)
        return NULL;
    target->is_named = true;
    probe(targets, target);
    if (targets->shared->options.selector.subprocesses)
        add_descendants(targets, target);
    if (targets->is_open)
        return NULL;
    if (target->refusal)
        return TAKE(target->refusal);
    if (process_has_exited(target->process))
        return error_exited(pid);
    bool has_python_below = targets->shared->options.selector.implied && targets->ran_python;
    if (target->state == RUNTIME_ABSENT && !has_python_below)
        await_python(target->process, &targets->give_up_ns);
    return NULL;
}

struct error *bpf_targets_add_launched(struct bpf_targets *targets, int pid)
{
    struct bpf_target *target;
    TRY(add_target(targets, pid, true, &target));
    if (target)
        target->is_named = true;
    return NULL;
}

void bpf_targets_add_host(struct bpf_targets *targets)
{
    AUTO(array) int *pids = process_list();
    for (ptrdiff_t i = 0; i < arrlen(pids); i++) {
        struct bpf_target *target;
        error_free(add_target(targets, pids[i], false, &target));
        if (!target)
            continue;
        probe(targets, target);
        if (target->state == RUNTIME_ABSENT) {
            bpf_map_delete_elem(targets->shared->programs->targets_fd, &pids[i]);
            drop(targets, target, 0);
        }
    }
}

void bpf_targets_begin(struct bpf_targets *targets)
{
    for (size_t i = 0; i < bpf_targets_count(targets); i++)
        announce_if_python(targets, bpf_targets_at(targets, i), targets->shared->start_ns);
}

static void use_container_info_cache(struct bpf_targets *targets, struct bpf_target *target,
                                     uint64_t cgroups)
{
    struct container_info *known = hmget(targets->container_infos, cgroups);
    if (*target->container_info->cgroup) {
        container_info_free(known);
        hmput(targets->container_infos, cgroups, container_info_of_cgroups(target->container_info));
    } else if (known) {
        container_info_free(target->container_info);
        target->container_info = container_info_of_cgroups(known);
    }
    if (hmlen(targets->container_infos) > MAX_CACHED_CONTAINER_INFOS)
        forget_container_infos(targets);
}

/* By now the pid may have passed to another exec generation. Whatever was read through it counts
 * only if the kernel still has the record's exec id. */
static struct bpf_target *bpf_target_from(struct bpf_targets *targets,
                                          const struct process_record *record)
{
    const struct record *head = &record->head;
    struct process *process = NULL;
    error_free(process_open((int)head->pid, &process));
    struct bpf_target *target =
        process ? bpf_target_new(targets->shared, process, head->exec_id, head->time_ns) : NULL;
    if (!target || !programs_has_exec_id(targets->shared->programs, head->pid, head->exec_id)) {
        const struct bpf_target *earlier = bpf_targets_of_pid(targets, (int)head->pid);
        /* When a controller is turned on, its processes get new sets of cgroups without moving. */
        bool has_stayed =
            target && earlier &&
            strcmp(target->container_info->cgroup, earlier->container_info->cgroup) == 0;
        AUTO(container_info)
        struct container_info *same = has_stayed ? TAKE(target->container_info) : NULL;
        bpf_target_free(target);
        const struct bpf_target *relative =
            earlier ?: bpf_targets_of_pid(targets, (int)record->ppid);
        process = process_open_gone((int)head->pid, relative ? relative->process : NULL);
        target = bpf_target_new(targets->shared, process, head->exec_id, head->time_ns);
        if (same) {
            container_info_free(target->container_info);
            target->container_info = TAKE(same);
        }
    }
    if (!*target->command) {
        free(target->command);
        target->command = command_masked(record->command, record->command_bytes);
    }
    if (!*target->name) {
        free(target->name);
        target->name = xformat("%.*s", (int)strcspn(target->command, " "), target->command);
    }
    target->ppid = (int)record->ppid;
    target->ns_pid = (int)record->ns_pid;
    use_container_info_cache(targets, target, record->cgroups);
    return target;
}

static void ignore(struct bpf_targets *targets, const struct record *head)
{
    int ignored_fd = targets->shared->programs->ignored_fd;
    bpf_map_update_elem(ignored_fd, &head->exec_id, &head->pid, BPF_ANY);
    if (!programs_has_exec_id(targets->shared->programs, head->pid, head->exec_id))
        bpf_map_delete_elem(ignored_fd, &head->exec_id);
}

void bpf_targets_take_process(struct bpf_targets *targets, const struct process_record *record)
{
    const struct record *head = &record->head;
    struct bpf_target *target = hmget(targets->targets, head->pid);
    if (target && target->exec_id > head->exec_id)
        return;
    if (!target || target->exec_id != head->exec_id) {
        struct bpf_target *fresh = bpf_target_from(targets, record);
        if (target) {
            fresh->is_named = target->is_named;
            drop(targets, target, head->time_ns);
        }
        if (!cgroup_filter_admits(targets->cgroup_filter, fresh->container_info)) {
            ignore(targets, head);
            bpf_target_free(fresh);
            return;
        }
        keep(targets, target = fresh);
    }
    if (record->runtime.text_end && target->state == RUNTIME_ABSENT) {
        target->runtime = record->runtime;
        target->state = RUNTIME_NOT_STARTED;
        announce_if_python(targets, target, record->sent_ns);
    }
    bpf_target_probe_soon(target);
}

int bpf_targets_exit_fd(const struct bpf_targets *targets)
{
    return targets->exits_fd;
}

void bpf_targets_note_exits(struct bpf_targets *targets, uint64_t now_ns)
{
    struct epoll_event exits[EXITS_AT_ONCE];
    for (int i = epoll_wait(targets->exits_fd, exits, EXITS_AT_ONCE, 0) - 1; i >= 0; i--) {
        struct bpf_target *target = bpf_targets_of_pid(targets, (int)(uint32_t)exits[i].data.u64);
        if (!target || target->exec_id != exits[i].data.u64 >> 32)
            continue;
        target->exited_ns = now_ns;
        entry_of(targets, target)->is_awake = true;
    }
}

static void poll_exits(struct bpf_targets *targets, uint64_t now_ns)
{
    size_t i = 0;
    for (struct bpf_target *target; (target = bpf_targets_next_awake(targets, &i));) {
        if (target->is_polled && !target->exited_ns && process_has_exited(target->process))
            target->exited_ns = clock_monotonic_ns();
    }
    targets->next_exit_poll_ns = now_ns + EXIT_POLL_INTERVAL_NS;
}

struct error *bpf_targets_poll(struct bpf_targets *targets, uint64_t now_ns)
{
    bpf_targets_wake(targets, now_ns);
    if (now_ns >= targets->next_exit_poll_ns)
        poll_exits(targets, now_ns);
    if (now_ns >= targets->next_sweep_ns) {
        programs_forget_dead(targets->shared->programs);
        targets->next_sweep_ns = now_ns + (targets->host_wide ? HOST_SWEEP_NS : TREE_SWEEP_NS);
    }
    for (size_t i = bpf_targets_count(targets); i-- > 0;) {
        if (!targets->targets[i].is_awake)
            continue;
        struct bpf_target *target = bpf_targets_at(targets, i);
        if (target->next_probe_ns <= now_ns)
            probe(targets, target);
        bpf_target_poll_title(target, now_ns);
        bpf_target_poll_watches(target, now_ns);
        bool is_other_program = targets->host_wide && target->state == RUNTIME_ABSENT &&
                                target->next_probe_ns == UINT64_MAX;
        if (is_other_program || (target->exited_ns && target->exited_ns <= targets->last_polled_ns))
            drop(targets, target, is_other_program ? now_ns : target->exited_ns);
        else if (!targets->is_open && target->is_named && target->refusal &&
                 target->refusal->kind == ERROR_UNSUPPORTED)
            targets->give_up_ns = 0;
    }
    targets->last_polled_ns = now_ns;
    return now_ns >= targets->give_up_ns ? bpf_targets_outcome(targets) : NULL;
}

void bpf_targets_schedule(struct bpf_targets *targets, const struct bpf_target *target,
                          uint64_t due_ns, bool may_sleep)
{
    due_ns = MIN(due_ns, target->next_probe_ns);
    if (target->is_polled)
        due_ns = MIN(due_ns, targets->next_exit_poll_ns);
    if (target->title_due_ns < target->since_ns + TITLE_LAST_DELAY_NS)
        due_ns = MIN(due_ns, target->title_due_ns);
    if (target->code_watch.due_ns)
        due_ns = MIN(due_ns, target->code_watch.due_ns);
    struct entry *entry = entry_of(targets, target);
    entry->due_ns = due_ns;
    entry->is_awake = !may_sleep || target->exited_ns;
}

uint64_t bpf_targets_next_due_ns(const struct bpf_targets *targets)
{
    uint64_t due_ns = UINT64_MAX;
    for (size_t i = 0; i < bpf_targets_count(targets); i++)
        due_ns = MIN(due_ns, targets->targets[i].due_ns);
    return due_ns;
}

struct census bpf_targets_census(const struct bpf_targets *targets)
{
    struct census census = {.any = targets->host_wide};
    for (size_t i = 0; i < bpf_targets_count(targets); i++) {
        const struct bpf_target *target = bpf_targets_at(targets, i);
        if (target->exited_ns)
            continue;
        census.any = true;
        census.named |= target->is_named;
        census.python |= target->state != RUNTIME_ABSENT;
        if (census.python && (census.named || targets->host_wide))
            break;
    }
    uint32_t pid; /* the kernel may know of a target whose record we have yet to read */
    census.any =
        census.any || bpf_map_get_next_key(targets->shared->programs->targets_fd, NULL, &pid) == 0;
    return census;
}

struct error *bpf_targets_outcome(struct bpf_targets *targets)
{
    for (size_t i = 0; i < bpf_targets_count(targets); i++)
        note_why_no_python(targets, bpf_targets_at(targets, i));
    const struct error *why = targets->why_no_python;
    return targets->ran_python || !why ? NULL : error_new(why->kind, "%s", why->message);
}
