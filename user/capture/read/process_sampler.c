#include "capture/read/process_sampler.h"

#include "base/containers.h"
#include "base/log.h"
#include "base/units.h"
#include "capture/gc_inference.h"
#include "capture/read/cpu_share.h"
#include "capture/title.h"
#include "cpython/thread_names.h"
#include "os/clock.h"

/* How often to list anyway, for a change that does not show at the head of a list. */
#define LONGEST_UNLISTED_NS (250 * NS_PER_MS)

enum {
    PAUSED_ATTEMPTS = 9,
    LIVE_ATTEMPTS = 8,
    NAMES_PER_SECOND = 32,
    EAGER_NAME_READS = 3, /* a name is usually set as its thread starts */
    REPEAT_LISTINGS = 2,  /* a state is listed before its thread has started and signed it */
};

struct sampled_thread {
    struct watched_thread watched; /* first, so that a pointer to it is one to this struct */
    thread_id id;
    bool is_new; /* it began after the first listing */
    unsigned name_reads;
    struct cpu_share cpu_share;
    struct inferred_pause pause;
    struct event wait; /* the one that it is in; it has no thread if there is none */
    uint64_t wait_end_ns;
    stack_id stack; /* of its last raw sample, with no task under it; 0 if that was lost */
    labels_id request_labels; /* of its last raw sample */
};

struct process_sampler {
    struct read_context *shared;
    process_id id;
    uint64_t since_ns;
    uint64_t title_due_ns;
    struct runtime runtime;
    struct code_cache codes;
    struct unwinder unwinder;
    struct sample_pass pass;
    struct watched_thread **threads; /* stb_ds array of struct sampled_thread */
    size_t unidentified;
    uint64_t newest_states; /* as of the last listing */
    uint64_t listed_ns;
    unsigned listings_due;
    struct thread_names names;
    size_t next_to_name;
    struct gc_inference gc_inference;
    struct loops *loops;              /* with --async-aware */
    struct request_tracker *requests; /* with --requests */
    struct sink *sample_sink;
};

static struct sampled_thread *thread_at(const struct process_sampler *sampler, size_t index)
{
    return (struct sampled_thread *)sampler->threads[index];
}

struct process_sampler *process_sampler_new(struct read_context *shared, struct process *process,
                                            struct pauser *pauser, const struct runtime *runtime,
                                            process_id id)
{
    struct process_sampler *sampler = xalloc(sizeof(*sampler));
    bool is_live = shared->options.nonblocking;
    *sampler = (struct process_sampler){
        .shared = shared,
        .id = id,
        .since_ns = clock_monotonic_ns(),
        .runtime = *runtime,
        .codes = {.process = process, .layout = &sampler->runtime.layout, .tables = shared->tables},
        .unwinder = {.modules = shared->modules, .process = process, .runtime = &sampler->runtime},
        .pass = {.source = {process_memory(process), &sampler->runtime, &shared->options,
                            shared->pages, &sampler->codes,
                            shared->options.native ? &sampler->unwinder : NULL},
                 .process = process,
                 .pauser = pauser,
                 .method = is_live ? PAUSE_NEVER : PAUSE_CONFIRMED,
                 .attempts = is_live ? LIVE_ATTEMPTS : PAUSED_ATTEMPTS,
                 .verifies = is_live},
    };
    sampler->sample_sink = shared->sink;
    if (shared->requests) {
        sampler->requests =
            request_tracker_new(shared->requests, shared->sink, shared->tables, sampler->since_ns);
        sampler->sample_sink = request_tracker_sink(sampler->requests);
        sampler->pass.source.scanner = request_scanner_new(&shared->requests->frameworks.rules);
    }
    if (shared->options.requests && shared->options.mode == MODE_WALL)
        sampler->pass.peers = peers_new(process);
    if (shared->options.async_aware)
        sampler->pass.source.loops = sampler->loops =
            loops_new(&shared->options, process, runtime, shared->sink, shared->tables);
    return sampler;
}

static void sampled_thread_free(struct sampled_thread *sampled)
{
    arrfree(sampled->watched.located.states);
    raw_sample_clear(&sampled->watched.raw);
    free(sampled);
}

void process_sampler_free(struct process_sampler *sampler)
{
    if (!sampler)
        return;
    for (size_t i = 0; i < arrlenu(sampler->threads); i++)
        sampled_thread_free(thread_at(sampler, i));
    arrfree(sampler->threads);
    code_cache_clear(&sampler->codes);
    unwinder_clear(&sampler->unwinder);
    error_free(sampler->pass.refusal);
    peers_free(sampler->pass.peers);
    loops_free(sampler->loops);
    request_tracker_free(sampler->requests);
    request_scanner_free(sampler->pass.source.scanner);
    free(sampler);
}

/* Sends the thread's wait as far as `time_ns`, and leaves the rest open. */
static void cut_wait(struct process_sampler *sampler, struct sampled_thread *sampled,
                     uint64_t time_ns)
{
    struct event *wait = &sampled->wait;
    uint64_t end_ns = MIN(sampled->wait_end_ns, time_ns);
    if (!wait->sample.thread || end_ns <= wait->time_ns)
        return;
    wait->sample.weight = (int64_t)(end_ns - wait->time_ns);
    sink_send(sampler->sample_sink, wait);
    wait->time_ns = end_ns;
}

static void end_wait(struct process_sampler *sampler, struct sampled_thread *sampled,
                     uint64_t time_ns)
{
    cut_wait(sampler, sampled, time_ns);
    sampled->wait.sample.thread = 0;
}

static void dismiss(struct process_sampler *sampler, size_t index, uint64_t time_ns)
{
    struct sampled_thread *sampled = thread_at(sampler, index);
    end_wait(sampler, sampled, time_ns);
    inferred_pause_end(&sampled->pause, sampler->shared->sink);
    if (sampler->loops)
        loops_end_thread(sampler->loops, sampled->id, time_ns);
    if (sampler->requests)
        request_tracker_end_thread(sampler->requests, sampled->id, time_ns);
    id_registry_end_thread(sampler->shared->registry, time_ns, sampled->id);
    pauser_forget(sampler->pass.pauser, sampled->watched.located.tid);
    sampled_thread_free(sampled);
    arrdel(sampler->threads, index);
}

/* An ident passes on when its thread ends, so the thread must still be there afterwards. */
static void name_thread(struct process_sampler *sampler, struct sampled_thread *sampled,
                        uint64_t time_ns)
{
    const struct located_thread *thread = &sampled->watched.located;
    AUTO(heap)
    char *name = thread_names_find(&sampler->names, sampler->pass.source.memory, &sampler->runtime,
                                   thread->ident);
    sampled->name_reads++;
    if (name && process_has_thread(sampler->pass.process, thread->tid))
        id_registry_name_thread(sampler->shared->registry, time_ns, sampled->id, name);
}

static struct sampled_thread *add_thread(struct process_sampler *sampler, int tid, uint64_t time_ns)
{
    struct sampled_thread *sampled = xalloc(sizeof(*sampled));
    /* `threading` will call the main thread by this name, if it is ever imported. */
    const char *name = tid == process_main_thread(sampler->pass.process) ? "MainThread" : "";
    sampled->id =
        id_registry_add_thread(sampler->shared->registry, time_ns, sampler->id, tid, name);
    sampled->is_new = sampler->listed_ns != 0;
    arrput(sampler->threads, &sampled->watched);
    return sampled;
}

/* A thread stays listed until it ends, since a C thread's states come and go. */
static void list_threads(struct process_sampler *sampler, uint64_t time_ns)
{
    struct process *process = sampler->pass.process;
    AUTO(located_threads)
    struct located_thread *located = threads_locate(process, &sampler->runtime);
    struct {
        int key;
        struct sampled_thread *value;
    } *by_tid = NULL;
    for (size_t i = 0; i < arrlenu(sampler->threads); i++) {
        hmput(by_tid, sampler->threads[i]->located.tid, thread_at(sampler, i));
        arrfree(sampler->threads[i]->located.states);
    }
    sampler->unidentified = 0;
    for (struct located_thread *thread = located; thread && thread <= &arrlast(located); thread++) {
        sampler->unidentified += !thread->tid;
        if (!thread->tid)
            continue;
        struct sampled_thread *sampled = hmget(by_tid, thread->tid);
        sampled = sampled ? sampled : add_thread(sampler, thread->tid, time_ns);
        arrfree(sampled->watched.located.states);
        sampled->watched.located = *thread;
        thread->states = NULL;
        if (sampled->name_reads < EAGER_NAME_READS)
            name_thread(sampler, sampled, time_ns);
    }
    hmfree(by_tid);
    /* A state can outlive its thread, and then there is nothing to miss. */
    AUTO(array) int *tids = sampler->unidentified ? process_threads(process) : NULL;
    if (arrlen(tids) <= arrlen(sampler->threads))
        sampler->unidentified = 0;
    sampler->listed_ns = time_ns;
    /* Py_Initialize() brings back the very state that Py_Finalize() took away, so the mark that was
     * read just before an empty listing may well be the next one too. */
    if (!located)
        sampler->newest_states = 0;
}

static void keep_up_with_threads(struct process_sampler *sampler, uint64_t time_ns)
{
    uint64_t newest = py_threads_newest(sampler->pass.source.memory, &sampler->runtime);
    if (newest != sampler->newest_states)
        sampler->listings_due = REPEAT_LISTINGS;
    sampler->newest_states = newest;
    if (sampler->listings_due || time_ns >= sampler->listed_ns + LONGEST_UNLISTED_NS)
        list_threads(sampler, time_ns);
    sampler->listings_due -= sampler->listings_due > 0;
}

static void observe_callback(struct process_sampler *sampler, struct sampled_thread *sampled,
                             uint64_t time_ns)
{
    const struct watched_thread *thread = &sampled->watched;
    if (!sampler->loops || !thread->raw.callback.count)
        return;
    if (thread->outcome == THREAD_READ)
        sampled->stack =
            thread->raw.is_whole ? raw_sample_event(&sampler->pass.source, &thread->raw).stack : 0;
    struct loop_observation seen = {thread->state == STATE_RUNNING ? SEEN_RUNNING : SEEN_RESTING,
                                    time_ns, .stack = sampled->stack};
    loops_see(sampler->loops, sampled->id, seen, &thread->raw.callback);
}

static void observe_request(struct process_sampler *sampler, struct sampled_thread *sampled,
                            struct tick tick)
{
    const struct raw_sample *raw = &sampled->watched.raw;
    bool is_torn = !raw->is_whole && raw->loss == LOSS_TORN;
    struct request_observation seen = {
        .thread = sampled->id,
        .time_ns = raw->time_ns,
        .unseen_since_ns = raw->time_ns - MIN(tick.end_ns - tick.start_ns, raw->time_ns),
        .is_new_thread = sampled->is_new,
    };
    sampled->request_labels = raw->has_request && !is_torn
                                  ? request_tracker_see(sampler->requests, seen, raw->request)
                                  : 0;
}

/* Adds what stands between and under the sample's Python frames. */
static void complete(struct process_sampler *sampler, struct sampled_thread *sampled,
                     struct sample_event *sample)
{
    const struct raw_sample *raw = &sampled->watched.raw;
    sample->labels = labels_merge(sampler->shared->tables, sampled->request_labels, sample->labels);
    raw_sample_add_c_frames(&sampler->pass.source, raw, sampler->shared->sink, sample);
    if (sampler->loops)
        loops_label(sampler->loops, raw->time_ns, sample);
}

static void send_running(struct process_sampler *sampler, struct sampled_thread *sampled,
                         struct event *event)
{
    const struct raw_sample *raw = &sampled->watched.raw;
    struct read_context *shared = sampler->shared;
    if (raw->is_collecting && raw->holds_gil && raw->stack.calls &&
        !layout_has(sampler->runtime.layout.gc_frame))
        gc_inference_judge(&sampler->gc_inference, shared->tables, raw->collection,
                           (uint64_t)event->sample.stack << 32 | raw->stack.calls[0].offset_bytes,
                           &event->sample);
    inferred_pause_follow(&sampled->pause, shared->tables, shared->sink, event, event->sample.gc,
                          raw->collection);
    complete(sampler, sampled, &event->sample);
    sink_send(sampler->sample_sink, event);
}

static void take_raw_sample(struct process_sampler *sampler, struct sampled_thread *sampled,
                            struct tick tick)
{
    const struct watched_thread *thread = &sampled->watched;
    struct read_context *shared = sampler->shared;
    shared->losses[LOSS_LATE] += tick.skipped;
    if (!thread->raw.is_whole) {
        shared->losses[thread->raw.loss]++;
        return;
    }
    struct event event = {EVENT_SAMPLE, thread->raw.time_ns,
                          .sample = raw_sample_event(&sampler->pass.source, &thread->raw)};
    event.sample.thread = sampled->id;
    event.sample.state = thread->state;
    if (thread->state == STATE_RUNNING && shared->options.mode == MODE_WALL &&
        cpu_share_is_runnable(&sampled->cpu_share, &thread->status, tick.end_ns - tick.start_ns))
        event.sample.state = STATE_RUNNABLE;
    if (event.sample.state == STATE_RUNNING) {
        event.sample.weight = (int64_t)(shared->options.mode == MODE_WALL
                                            ? tick.end_ns - tick.start_ns
                                            : cpu_share_of(&sampled->cpu_share, &thread->status,
                                                           shared->options.period_ns));
        send_running(sampler, sampled, &event);
        return;
    }
    complete(sampler, sampled, &event.sample);
    event.time_ns = tick.start_ns;
    event.sample.in = IN_KERNEL;
    event.sample.scheduled = true;
    event.sample.labels =
        labels_set(sampler->shared->tables, event.sample.labels, LABEL_OPCODE, NULL);
    if (thread->was_read_at_rest)
        event.sample.labels =
            labels_set(shared->tables, event.sample.labels, LABEL_PEER, thread->peer);
    sampled->wait = event;
    sampled->wait_end_ns = tick.end_ns;
}

static void account(struct process_sampler *sampler, struct sampled_thread *sampled,
                    struct tick tick)
{
    struct watched_thread *thread = &sampled->watched;
    if (thread->outcome != THREAD_IGNORED)
        observe_callback(sampler, sampled,
                         thread->outcome == THREAD_READ ? thread->raw.time_ns
                                                        : clock_monotonic_ns());
    /* A thread that has not run has waited all along, through any ticks that were skipped. */
    if (thread->outcome == THREAD_UNMOVED && sampled->wait.sample.thread) {
        sampled->wait_end_ns = tick.end_ns;
        return;
    }
    end_wait(sampler, sampled, tick.start_ns);
    if (thread->outcome == THREAD_READ)
        observe_request(sampler, sampled, tick);
    if (thread->outcome == THREAD_IGNORED || thread->state != STATE_RUNNING)
        inferred_pause_end(&sampled->pause, sampler->shared->sink);
    /* Outside wall mode, an off-CPU thread is read only for its loop's or request's sake. */
    if (thread->outcome == THREAD_IGNORED ||
        (thread->state != STATE_RUNNING && sampler->shared->options.mode != MODE_WALL))
        return;
    take_raw_sample(sampler, sampled, tick);
    /* The state that we know may have been replaced. */
    if (thread->outcome == THREAD_READ && thread->located.states && !thread->raw.stack.calls)
        sampler->listings_due = MAX(sampler->listings_due, 1);
}

static void read_title(struct process_sampler *sampler, uint64_t now_ns)
{
    AUTO(heap) char *command = process_command(sampler->pass.process);
    if (!pauser_is_outdated(sampler->pass.pauser))
        id_registry_retitle_process(sampler->shared->registry, now_ns, sampler->id, command);
    sampler->title_due_ns = title_due_ns(sampler->since_ns, now_ns);
}

void process_sampler_tick(struct process_sampler *sampler, struct tick tick)
{
    struct read_context *shared = sampler->shared;
    keep_up_with_threads(sampler, tick.start_ns);
    if (shared->options.native)
        unwinder_refresh(&sampler->unwinder, tick.start_ns);
    if (sampler->loops)
        loops_discover(sampler->loops, tick.start_ns);
    sample_pass_take(&sampler->pass, sampler->threads);
    for (size_t i = arrlenu(sampler->threads); i-- > 0;) {
        if (sampler->threads[i]->outcome != THREAD_GONE) {
            account(sampler, thread_at(sampler, i), tick);
            continue;
        }
        dismiss(sampler, i, tick.start_ns);
        /* A later thread can have the same state address and the same ident. */
        sampler->listings_due = REPEAT_LISTINGS;
    }
    shared->losses[LOSS_NO_THREAD_ID] += sampler->listings_due ? 0 : sampler->unidentified;
    if (tick.start_ns >= sampler->title_due_ns)
        read_title(sampler, tick.start_ns);
    if (sampler->pass.refusal && !shared->said_cannot_pause)
        log_message("%s", sampler->pass.refusal->message);
    shared->said_cannot_pause |= sampler->pass.refusal != NULL;
}

void process_sampler_flush(struct process_sampler *sampler, uint64_t time_ns)
{
    for (size_t i = 0; i < arrlenu(sampler->threads); i++) {
        end_wait(sampler, thread_at(sampler, i), time_ns);
        inferred_pause_end(&thread_at(sampler, i)->pause, sampler->shared->sink);
    }
    if (sampler->requests)
        request_tracker_cut(sampler->requests, time_ns);
}

void process_sampler_end(struct process_sampler *sampler, uint64_t time_ns)
{
    process_sampler_flush(sampler, time_ns);
    if (sampler->loops)
        loops_end(sampler->loops, time_ns);
    if (sampler->requests)
        request_tracker_end(sampler->requests, time_ns);
}

void process_sampler_poll(struct process_sampler *sampler, uint64_t now_ns)
{
    size_t count = arrlenu(sampler->threads);
    for (size_t i = 0; i < count; i++)
        cut_wait(sampler, thread_at(sampler, i), now_ns);
    if (sampler->requests)
        request_tracker_cut(sampler->requests, now_ns);
    for (size_t i = 0; i < MIN(count, NAMES_PER_SECOND); i++)
        name_thread(sampler, thread_at(sampler, sampler->next_to_name++ % count), now_ns);
    code_cache_doubt(&sampler->codes);
}

void process_sampler_measure(const struct process_sampler *sampler, size_t *codes,
                             size_t *size_bytes)
{
    *codes += code_cache_count(&sampler->codes);
    *size_bytes += sampler->codes.size_bytes;
}

void process_sampler_enter_epoch(struct process_sampler *sampler, struct stack_copier *copier)
{
    if (sampler->loops)
        loops_carry(sampler->loops, copier);
    if (sampler->requests)
        request_tracker_carry(sampler->requests, copier);
    code_cache_clear(&sampler->codes);
    sampler->codes.tables = sampler->shared->tables;
    sampler->gc_inference = (struct gc_inference){0};
    if (sampler->pass.peers)
        peers_forget(sampler->pass.peers);
    for (size_t i = 0; i < arrlenu(sampler->threads); i++)
        sampler->threads[i]->was_read_at_rest = false;
}
