/* capture/capture.h through BPF: the kernel takes the samples, and this loop collects them. */

#include "capture/capture.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/containers.h"
#include "base/log.h"
#include "base/units.h"
#include "capture/bpf/host.h"
#include "capture/bpf/ticks.h"
#include "capture/bpf/translator.h"
#include "capture/discovery.h"
#include "os/clock.h"
#include "os/linux/proc.h"

#define LONGEST_WAIT_NS (250 * NS_PER_MS)
#define WATERMARK_INTERVAL_NS NS_PER_S
/* A record is stamped before it is sent, and a hypervisor can hold a CPU up in between. */
#define WATERMARK_LAG_NS (250 * NS_PER_MS)
#define PYTHON_GRACE_NS (3 * NS_PER_S)

struct capture {
    struct capture_options options;
    struct programs *programs;
    struct ticks *ticks;
    struct ring_buffer *ring;
    struct stream stream;
    struct translator translator;
    uint64_t losses[LOSS_COUNT]; /* already reported */
    uint64_t samples;            /* as of the last report */
    uint64_t next_watermark_ns;
    uint64_t give_up_ns; /* on a running target that has no CPython */
    bool ran_python;
    struct error *why_no_python;
};

/* The kernel throttles an event that exceeds its limit within one jiffy, so stay well under it. */
static uint64_t allowed_period_ns(uint64_t period_ns)
{
    uint64_t limit_hz = MAX(host_max_rate_hz(), 1);
    if (NS_PER_S / period_ns <= limit_hz)
        return period_ns;
    log_message("sampling at %llu Hz, the kernel's limit. To go faster, raise the sysctl "
                "kernel.perf_event_max_sample_rate.",
                (unsigned long long)limit_hz);
    return NS_PER_S / limit_hz;
}

struct error *capture_open(struct capture_options options, struct capture **out)
{
    AUTO(capture) struct capture *capture = xalloc(sizeof(*capture));
    options.period_ns = allowed_period_ns(options.period_ns);
    capture->options = options;
    capture->give_up_ns = UINT64_MAX;
    capture->translator.definitions = definitions_new();
    TRY(programs_load(&options, &capture->programs));
    TRY(ticks_open(capture->programs->tick_fd, options.period_ns, &capture->ticks));
    capture->ring =
        ring_buffer__new(capture->programs->ring_fd, translate_record, &capture->translator, NULL);
    if (!capture->ring)
        return error_new(ERROR_FAILED, "cannot map the ring buffer: %s.", strerror(errno));
    *out = TAKE(capture);
    return NULL;
}

static void keep_subject(struct capture *capture, struct subject *subject)
{
    uint32_t pid = (uint32_t)process_pid(subject->process);
    hmput(capture->translator.subjects, pid, subject);
}

struct error *capture_add_running(struct capture *capture, int pid)
{
    AUTO(subject) struct subject *subject = NULL;
    TRY(subject_open(pid, false, capture->programs, &subject));
    uint64_t now_ns = clock_monotonic_ns();
    subject_look(subject, now_ns);
    if (subject->refusal)
        return TAKE(subject->refusal);
    if (!subject->ran_python) {
        if (process_has_exited(subject->process))
            return process_access_error(subject->process, ESRCH);
        log_message("process %d (%s) has not loaded CPython; waiting %llu s for it to.", pid,
                    subject->name, PYTHON_GRACE_NS / NS_PER_S);
        capture->give_up_ns = now_ns + PYTHON_GRACE_NS;
    }
    keep_subject(capture, TAKE(subject));
    return NULL;
}

struct error *capture_add_launched(struct capture *capture, int pid)
{
    struct subject *subject = NULL;
    TRY(subject_open(pid, true, capture->programs, &subject));
    keep_subject(capture, subject);
    return NULL;
}

struct error *capture_start(struct capture *capture, struct sink *sink)
{
    struct translator *translator = &capture->translator;
    TRY(programs_follow_scheduler(capture->programs));
    TRY(programs_follow_memory(capture->programs));
    uint64_t now_ns = clock_monotonic_ns();
    struct start_event start = {.unix_time_ns = clock_unix_ns(),
                                .period_ns = capture->options.period_ns,
                                .mode = capture->options.mode,
                                .backend = "bpf"};
    translator->sink = sink;
    sink_send(sink, &(struct event){EVENT_START, now_ns, .start = start});
    capture->stream =
        (struct stream){sink, roster_new(sink), now_ns, start.period_ns, start.mode == MODE_WALL};
    roster_begin_epoch(capture->stream.roster, now_ns, definitions_tables(translator->definitions));
    for (ptrdiff_t i = 0; i < hmlen(translator->subjects); i++)
        subject_begin_stream(translator->subjects[i].value, &capture->stream);
    capture->next_watermark_ns = now_ns + WATERMARK_INTERVAL_NS;
    if (start.mode != MODE_MEMORY)
        ticks_start(capture->ticks);
    return NULL;
}

static void slow_down(struct capture *capture)
{
    uint64_t period_ns = capture->programs->controls->period_ns * 2;
    log_message("taking stacks this deep used over half of the CPU; going down to %llu Hz.",
                NS_PER_S / period_ns);
    capture->programs->controls->period_ns = period_ns;
    ticks_set_period(capture->ticks, period_ns);
}

/* Returns whether more than a tenth of the ticks since the last call were too costly. */
static bool report_losses(struct capture *capture, uint64_t now_ns)
{
    uint64_t costly = capture->losses[LOSS_TOO_COSTLY];
    for (enum loss_reason reason = 0; reason < LOSS_COUNT; reason++) {
        uint64_t total =
            __atomic_load_n(&capture->programs->controls->losses[reason], __ATOMIC_RELAXED);
        struct loss_event loss = {reason, total - capture->losses[reason]};
        capture->losses[reason] = total;
        if (loss.count)
            sink_send(capture->translator.sink, &(struct event){EVENT_LOSS, now_ns, .loss = loss});
    }
    uint64_t samples = capture->translator.samples - capture->samples;
    capture->samples += samples;
    return (capture->losses[LOSS_TOO_COSTLY] - costly) * 9 > samples;
}

static void begin_epoch(struct capture *capture, uint64_t now_ns)
{
    struct translator *translator = &capture->translator;
    __atomic_add_fetch(&capture->programs->controls->salt, 0x2545f4914f6cdd1dULL, __ATOMIC_SEQ_CST);
    struct stack_copier *copier = definitions_begin_epoch(translator->definitions);
    for (ptrdiff_t i = 0; i < hmlen(translator->subjects); i++)
        subject_leave_epoch(translator->subjects[i].value, copier);
    roster_begin_epoch(capture->stream.roster, now_ns, definitions_tables(translator->definitions));
}

static void each_second(struct capture *capture, uint64_t now_ns)
{
    struct translator *translator = &capture->translator;
    for (ptrdiff_t i = 0; i < hmlen(translator->subjects); i++) {
        struct subject *subject = translator->subjects[i].value;
        subject_name_threads(subject, now_ns);
        if (subject->image.timeline)
            timeline_cut(subject->image.timeline, now_ns - WATERMARK_LAG_NS);
    }
    if (report_losses(capture, now_ns) && capture->programs->controls->period_ns < NS_PER_S / 2)
        slow_down(capture);
    sink_send(translator->sink,
              &(struct event){.type = EVENT_WATERMARK, now_ns - WATERMARK_LAG_NS});
    if (definitions_are_full(translator->definitions))
        begin_epoch(capture, now_ns);
    capture->next_watermark_ns = now_ns + WATERMARK_INTERVAL_NS;
}

static void note_outcome(struct capture *capture, struct subject *subject)
{
    capture->ran_python |= subject->ran_python;
    if (!subject->ran_python && !capture->why_no_python)
        capture->why_no_python =
            subject->refusal ? TAKE(subject->refusal)
                             : error_not_python(process_pid(subject->process), subject->name);
}

static void drop_subject(struct capture *capture, uint32_t pid, uint64_t now_ns)
{
    AUTO(subject) struct subject *subject = hmget(capture->translator.subjects, pid);
    note_outcome(capture, subject);
    subject_replace_image(subject, 0, now_ns);
    (void)hmdel(capture->translator.subjects, pid);
}

/* Returns an stb_ds array of the pids of the targets that have exited. */
static uint32_t *wait_for_work(struct capture *capture, uint64_t deadline_ns)
{
    const struct translator *translator = &capture->translator;
    AUTO(array) struct pollfd *sources = NULL;
    for (ptrdiff_t i = 0; i < hmlen(translator->subjects); i++) {
        const struct subject *subject = translator->subjects[i].value;
        arrput(sources, ((struct pollfd){process_exit_fd(subject->process), POLLIN, 0}));
        deadline_ns = MIN(deadline_ns, subject->next_look_ns);
    }
    arrput(sources, ((struct pollfd){capture->programs->ring_fd, POLLIN, 0}));

    uint64_t now_ns = clock_monotonic_ns();
    uint64_t wait_ns = deadline_ns > now_ns ? MIN(deadline_ns - now_ns, LONGEST_WAIT_NS) : 0;
    ppoll(sources, arrlenu(sources), &(struct timespec){.tv_nsec = (long)wait_ns}, NULL);

    uint32_t *exited = NULL;
    for (ptrdiff_t i = 0; i < hmlen(translator->subjects); i++)
        if (sources[i].revents)
            arrput(exited, translator->subjects[i].key);
    return exited;
}

static struct error *outcome(struct capture *capture)
{
    for (ptrdiff_t i = 0; i < hmlen(capture->translator.subjects); i++)
        note_outcome(capture, capture->translator.subjects[i].value);
    const struct error *why = capture->why_no_python;
    return capture->ran_python || !why ? NULL : error_new(why->kind, "%s", why->message);
}

struct error *capture_poll(struct capture *capture, uint64_t deadline_ns)
{
    struct translator *translator = &capture->translator;
    AUTO(array)
    uint32_t *exited = wait_for_work(capture, MIN(deadline_ns, capture->next_watermark_ns));
    uint64_t now_ns = clock_monotonic_ns();
    ring_buffer__consume(capture->ring);

    for (ptrdiff_t i = 0; i < arrlen(exited); i++)
        drop_subject(capture, exited[i], now_ns);
    for (ptrdiff_t i = 0; i < hmlen(translator->subjects); i++) {
        struct subject *subject = translator->subjects[i].value;
        if (subject->next_look_ns <= now_ns)
            subject_look(subject, clock_monotonic_ns());
        if (subject->refusal && subject->refusal->kind == ERROR_UNSUPPORTED && !subject->ran_python)
            return outcome(capture);
    }
    if (now_ns >= capture->next_watermark_ns)
        each_second(capture, now_ns);
    if (now_ns < capture->give_up_ns)
        return NULL;
    capture->give_up_ns = UINT64_MAX;
    return outcome(capture);
}

bool capture_has_targets(const struct capture *capture)
{
    return hmlen(capture->translator.subjects) > 0;
}

struct error *capture_finish(struct capture *capture)
{
    struct translator *translator = &capture->translator;
    ticks_free(TAKE(capture->ticks));
    programs_stop(capture->programs);
    uint64_t now_ns = clock_monotonic_ns();
    ring_buffer__consume(capture->ring);
    for (ptrdiff_t i = 0; i < hmlen(translator->subjects); i++) {
        subject_name_threads(translator->subjects[i].value, now_ns);
        subject_end_stream(translator->subjects[i].value, now_ns);
    }
    report_losses(capture, now_ns);
    sink_send(translator->sink, &(struct event){.type = EVENT_END, now_ns});
    return outcome(capture);
}

void capture_free(struct capture *capture)
{
    if (!capture)
        return;
    ticks_free(capture->ticks);
    for (ptrdiff_t i = 0; i < hmlen(capture->translator.subjects); i++)
        subject_free(capture->translator.subjects[i].value);
    hmfree(capture->translator.subjects);
    definitions_free(capture->translator.definitions);
    roster_free(capture->stream.roster);
    ring_buffer__free(capture->ring);
    programs_free(capture->programs);
    error_free(capture->why_no_python);
    free(capture);
}
