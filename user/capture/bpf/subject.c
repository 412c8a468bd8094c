#include "capture/bpf/subject.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "capture/bpf/watchpoint.h"
#include "capture/discovery.h"
#include "cpython/gc.h"
#include "cpython/gil.h"

/* After an exec, CPython takes a few milliseconds to reach its first bytecode. */
#define FIRST_LOOK_INTERVAL_NS (250 * NS_PER_US)
#define LAST_LOOK_INTERVAL_NS NS_PER_S

struct error *subject_open(int pid, bool launched, const struct programs *programs,
                           struct subject **out)
{
    AUTO(subject) struct subject *subject = xalloc(sizeof(*subject));
    subject->programs = programs;
    subject->next_look_ns = UINT64_MAX;
    TRY(process_open(pid, &subject->process));
    subject->name = process_name(subject->process);

    if (!launched)
        subject->image.number =
            __atomic_add_fetch(&programs->controls->last_image, 1, __ATOMIC_SEQ_CST);
    uint32_t key = (uint32_t)process_pid(subject->process);
    struct target target = {.image = subject->image.number};
    if (bpf_map_update_elem(programs->targets_fd, &key, &target, BPF_ANY) != 0)
        return error_new(ERROR_FAILED, "cannot add process %d: %s.", pid, strerror(errno));
    *out = TAKE(subject);
    return NULL;
}

static void clear_image(struct subject *subject)
{
    struct subject_image *image = &subject->image;
    bpf_map_delete_elem(subject->programs->runtimes_fd, &image->number);
    watchpoint_free(image->gc_watchpoint);
    timeline_free(image->timeline);
    packages_clear(&image->packages);
    hmfree(image->threads);
    *image = (struct subject_image){0};
}

void subject_free(struct subject *subject)
{
    if (!subject)
        return;
    clear_image(subject);
    process_free(subject->process);
    error_free(subject->refusal);
    free(subject->name);
    free(subject);
}

static void announce(struct subject *subject, uint64_t now_ns)
{
    struct subject_image *image = &subject->image;
    if (image->id || !subject->stream || image->python.state == RUNTIME_ABSENT)
        return;
    char version[VERSION_TEXT_BYTES];
    version_text(&image->python.version, version);
    AUTO(heap) char *command = process_command(subject->process);
    struct process_event process = {.pid = process_pid(subject->process),
                                    .ppid = process_parent(subject->process),
                                    .command = command,
                                    .python = version};
    image->id = roster_add_process(subject->stream->roster, now_ns, process);
}

static void install_runtime(const struct subject *subject)
{
    bpf_map_update_elem(subject->programs->runtimes_fd, &subject->image.number,
                        &subject->image.python.runtime, BPF_ANY);
}

static void watch_collector(struct subject *subject, remote_addr interp)
{
    struct subject_image *image = &subject->image;
    remote_addr flag = gc_flag_address(&image->python.runtime, interp);
    if (!flag || flag == image->watched_flag)
        return;
    watchpoint_free(image->gc_watchpoint);
    image->gc_watchpoint = watchpoint_open(subject->process, flag, subject->programs->gc_flag_fd);
    image->watched_flag = flag;
}

/* A runtime that has not started is installed too, so that its first frames are not missed. No
 * stack can come of a wrong one: the kernel uses only a thread state that names the running thread.
 */
static void find_runtime(struct subject *subject)
{
    struct python *known = &subject->image.python;
    if (known->state != RUNTIME_ABSENT &&
        runtime_check(process_memory(subject->process), &known->runtime) == RUNTIME_LIVE) {
        known->state = RUNTIME_LIVE;
        return;
    }
    struct python found;
    error_free(subject->refusal);
    subject->refusal = discover_python(subject->process, &found, NULL);
    if (subject->refusal || found.state == RUNTIME_ABSENT) {
        known->state = MIN(known->state, RUNTIME_NOT_STARTED);
        return;
    }
    *known = found;
    subject->ran_python = true;
    install_runtime(subject);
}

/* Returns false while the main interpreter is still being made. */
static bool settle_in(struct subject *subject)
{
    struct memory *memory = process_memory(subject->process);
    struct runtime *runtime = &subject->image.python.runtime;
    remote_addr interp = runtime_main_interp(memory, runtime);
    if (subject->image.python.state != RUNTIME_LIVE || !interp)
        return false;
    watch_collector(subject, interp);
    runtime->main_gil = gil_address(memory, runtime, interp);
    install_runtime(subject);
    return runtime->main_gil != 0;
}

void subject_look(struct subject *subject, uint64_t now_ns)
{
    find_runtime(subject);
    announce(subject, now_ns);
    if (settle_in(subject)) {
        subject->next_look_ns = UINT64_MAX;
        return;
    }
    AUTO(heap) char *name = process_name(subject->process);
    if (*name) {
        free(subject->name);
        subject->name = TAKE(name);
    }
    uint64_t interval_ns = subject->look_interval_ns + subject->look_interval_ns / 2;
    subject->look_interval_ns =
        MIN(MAX(interval_ns, FIRST_LOOK_INTERVAL_NS), LAST_LOOK_INTERVAL_NS);
    subject->next_look_ns = now_ns + subject->look_interval_ns;
}

void subject_look_soon(struct subject *subject)
{
    subject->next_look_ns = subject->look_interval_ns = 0;
}

static void begin_timeline(struct subject *subject, uint64_t time_ns)
{
    const struct stream *stream = subject->stream;
    if (stream->wall)
        subject->image.timeline =
            timeline_new(stream->sink, stream->period_ns, MAX(time_ns, stream->start_ns));
}

void subject_begin_stream(struct subject *subject, const struct stream *stream)
{
    subject->stream = stream;
    announce(subject, stream->start_ns);
    begin_timeline(subject, stream->start_ns);
}

static void end_inferred_pauses(struct subject *subject)
{
    for (ptrdiff_t i = 0; i < hmlen(subject->image.threads); i++)
        inferred_pause_end(&subject->image.threads[i].pause, subject->stream->sink);
}

void subject_end_stream(struct subject *subject, uint64_t time_ns)
{
    end_inferred_pauses(subject);
    if (subject->image.timeline)
        timeline_end(subject->image.timeline, time_ns);
}

void subject_leave_epoch(struct subject *subject, struct stack_copier *copier)
{
    end_inferred_pauses(subject);
    subject->image.gc_inference = (struct gc_inference){0};
    if (subject->image.timeline)
        timeline_carry(subject->image.timeline, copier);
}

void subject_replace_image(struct subject *subject, uint32_t number, uint64_t time_ns)
{
    subject_end_stream(subject, time_ns);
    if (subject->image.id)
        roster_end_process(subject->stream->roster, time_ns, subject->image.id);
    clear_image(subject);
    subject->image.number = number;
    begin_timeline(subject, time_ns);
    subject_look_soon(subject);
}

struct subject_thread *subject_thread(struct subject *subject, uint32_t tid)
{
    return hmgetp_null(subject->image.threads, tid);
}

void subject_end_thread(struct subject *subject, uint32_t tid, uint64_t time_ns)
{
    if (subject->image.timeline)
        timeline_end_thread(subject->image.timeline, (int)tid, time_ns);
    struct subject_thread *thread = subject_thread(subject, tid);
    if (!thread)
        return;
    inferred_pause_end(&thread->pause, subject->stream->sink);
    roster_end_thread(subject->stream->roster, time_ns, thread->id);
    (void)hmdel(subject->image.threads, tid);
}

/* Records arrive late, and the ident of a thread that has ended soon passes to a new one. */
static char *read_name(struct subject *subject, uint32_t tid, uint64_t ident)
{
    struct subject_image *image = &subject->image;
    AUTO(heap)
    char *name = thread_names_find(&image->thread_names, process_memory(subject->process),
                                   &image->python.runtime, ident);
    return name && process_has_thread(subject->process, (int)tid) ? TAKE(name) : NULL;
}

void subject_add_thread(struct subject *subject, const struct thread_record *record)
{
    const struct record *head = &record->head;
    const struct subject_thread *known = subject_thread(subject, head->tid);
    if (known && known->ident == record->ident)
        return;
    if (known) /* the exit of an earlier thread with this id was lost to a full ring */
        subject_end_thread(subject, head->tid, head->time_ns);

    AUTO(heap) char *name = read_name(subject, head->tid, record->ident);
    /* That is what `threading` will call it, if it is ever imported. */
    const char *fallback = head->tid == head->pid ? "MainThread" : "";
    struct subject_thread thread = {
        .key = head->tid,
        .id = roster_add_thread(subject->stream->roster, head->time_ns, subject->image.id,
                                (int)head->tid, name ? name : fallback),
        .ident = record->ident,
    };
    hmputs(subject->image.threads, thread);
    if (subject->image.timeline)
        timeline_identify(subject->image.timeline, (int)head->tid, thread.id, thread.ident);
}

/* A name is usually set as its thread starts. After that, the threads of a crowd take turns. */
static bool is_name_due(struct subject_thread *thread, size_t thread_count)
{
    enum {
        EAGER_ROUNDS = 2,
        NAMES_PER_ROUND = 32,
    };
    uint32_t round = thread->naming_rounds++;
    return round < EAGER_ROUNDS || (round + thread->id) % (1 + thread_count / NAMES_PER_ROUND) == 0;
}

void subject_name_threads(struct subject *subject, uint64_t now_ns)
{
    for (ptrdiff_t i = 0; i < hmlen(subject->image.threads); i++) {
        struct subject_thread *thread = &subject->image.threads[i];
        if (!thread->seen || !is_name_due(thread, hmlenu(subject->image.threads)))
            continue;
        thread->seen = false;
        AUTO(heap) char *name = read_name(subject, thread->key, thread->ident);
        if (name)
            roster_name_thread(subject->stream->roster, now_ns, thread->id, name);
    }
}
