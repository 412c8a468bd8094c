#include "cli/options.h"

#include <string.h>
#include <strings.h>

#include "base/containers.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/destinations.h"
#include "cli/values.h"
#include "cli/words.h"
#include "os/pattern.h"

static struct error *set_pid(struct arguments *arguments, const char *value)
{
    int pid = 0;
    TRY(value_pid(value, &pid));
    arrput(arguments->pids, pid);
    return NULL;
}

static struct error *set_once(const char **place, const char *value)
{
    if (*place || !*value)
        return error_new(ERROR_USAGE, *place ? "only one can be given" : "it is empty");
    *place = value;
    return NULL;
}

static struct error *set_container(struct arguments *arguments, const char *value)
{
    return set_once(&arguments->capture.reach.container, value);
}

static struct error *set_cgroup(struct arguments *arguments, const char *value)
{
    return set_once(&arguments->capture.reach.cgroup, value);
}

static struct error *set_native(struct arguments *arguments, const char *value)
{
    static const char *const levels[] = {"work", "all"};
    size_t level = 0;
    TRY(words_choose(value, levels, COUNT_OF(levels), &level));
    arguments->capture.native = true;
    arguments->output.shape.has_c_frames = true;
    arguments->output.shape.all_native = level == 1;
    return NULL;
}

static struct error *set_core(struct arguments *arguments, const char *value)
{
    return set_once(&arguments->core_path, value);
}

static struct error *set_rate(struct arguments *arguments, const char *value)
{
    return value_rate(value, &arguments->capture.period_ns);
}

static struct error *set_duration(struct arguments *arguments, const char *value)
{
    return value_duration(value, &arguments->duration_ns);
}

static struct error *set_delay(struct arguments *arguments, const char *value)
{
    TRY(value_duration(value, &arguments->delay_ns));
    return arguments->delay_ns ? NULL : error_new(ERROR_USAGE, "give a time, like 1 or 10s");
}

/* A duration without one is in seconds, which for some options is not what people mean. */
static bool has_time_unit(const char *value)
{
    return strpbrk(value, "smhdSMHD");
}

static struct error *set_stall(struct arguments *arguments, const char *value)
{
    struct capture_options *capture = &arguments->capture;
    TRY(value_duration(value, &capture->stall_ns));
    if (!capture->stall_ns)
        return error_new(ERROR_USAGE, "give a time, like 20ms");
    if (!has_time_unit(value) && capture->stall_ns >= 5 * NS_PER_S)
        return error_new(ERROR_USAGE, "that could be seconds or milliseconds. Give a unit: 50ms");
    capture->async_aware = true;
    return NULL;
}

static struct error *set_mode(struct arguments *arguments, const char *value)
{
    size_t mode = 0;
    TRY(words_choose(value, mode_names, MODE_COUNT, &mode));
    if (arguments->mode_given && arguments->capture.mode != mode)
        return error_new(ERROR_USAGE, "mode %s is already chosen. Give one mode",
                         mode_names[arguments->capture.mode]);
    arguments->capture.mode = mode;
    arguments->mode_given = true;
    return NULL;
}

static const char *const backend_names[] = {
    [BACKEND_AUTO] = "auto", [BACKEND_BPF] = "bpf", [BACKEND_READ] = "read"};

static struct error *set_backend(struct arguments *arguments, const char *value)
{
    size_t backend = 0;
    TRY(words_choose(value, backend_names, COUNT_OF(backend_names), &backend));
    arguments->capture.backend = (enum backend_choice)backend;
    return NULL;
}

/* py-spy takes -g together with -i, and then keeps only the GIL's holders. */
static struct error *use_gil(struct arguments *arguments, const char *value)
{
    arguments->gil_given = true;
    arguments->mode_given &= !arguments->idle_given;
    return set_mode(arguments, value);
}

static struct error *use_idle(struct arguments *arguments, const char *value)
{
    arguments->idle_given = true;
    return arguments->gil_given ? NULL : set_mode(arguments, value);
}

static struct error *add_output(struct arguments *arguments, const char *value)
{
    if (!value[0])
        return error_new(ERROR_USAGE, "give a path, or - for stdout");
    arrput(arguments->output.paths, value);
    return NULL;
}

static struct error *add_format(struct arguments *arguments, const char *value)
{
    const struct output_format *format = NULL;
    TRY(format_by_name(value, &format));
    arrput(arguments->output.formats, format);
    return NULL;
}

static struct error *use_heatmap(struct arguments *arguments, const char *value)
{
    arguments->output.embeds_source = true;
    return add_format(arguments, value);
}

static struct error *use_definition_lines(struct arguments *arguments, const char *value)
{
    (void)value;
    if (arguments->output.shape.lines != LINES_NONE)
        arguments->output.shape.lines = LINES_OF_DEFINITION;
    return NULL;
}

static struct error *use_no_lines(struct arguments *arguments, const char *value)
{
    (void)value;
    arguments->output.shape.lines = LINES_NONE;
    return NULL;
}

static const char *const sort_names[] = {
    [SORT_OWN] = "own", [SORT_CUMULATIVE] = "cumulative", [SORT_NAME] = "name"};

static struct error *set_sort(struct arguments *arguments, const char *value)
{
    /* The names that CPython's own profilers use. */
    static const struct {
        const char *name;
        enum sort_key key;
    } others[] = {
        {"tottime", SORT_OWN},          {"nsamples", SORT_OWN},
        {"sample-pct", SORT_OWN},       {"cumtime", SORT_CUMULATIVE},
        {"cumul-pct", SORT_CUMULATIVE}, {"nsamples-cumul", SORT_CUMULATIVE},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strcasecmp(value, others[i].name) == 0)
            value = sort_names[others[i].key];
    size_t key = 0;
    TRY(words_choose(value, sort_names, COUNT_OF(sort_names), &key));
    arguments->output.options.sort = key;
    return NULL;
}

static struct error *set_limit(struct arguments *arguments, const char *value)
{
    return value_count(value, &arguments->output.options.limit);
}

static struct error *show_more_locals(struct arguments *arguments, const char *value)
{
    (void)value;
    arguments->locals_level++;
    return NULL;
}

static const char *const compression_names[] = {"auto", "none"};

static struct error *set_compression(struct arguments *arguments, const char *value)
{
    size_t choice = 0;
    TRY(words_choose(value, compression_names, COUNT_OF(compression_names), &choice));
    arguments->output.options.uncompressed = choice == 1;
    return NULL;
}

static struct error *set_from(struct arguments *arguments, const char *value)
{
    return moment_parse(value, &arguments->selection.from);
}

static struct error *set_to(struct arguments *arguments, const char *value)
{
    return moment_parse(value, &arguments->selection.to);
}

static struct error *add_wanted(const char ***list, const char *value)
{
    if (!value[0])
        return error_new(ERROR_USAGE, "give an id, or a part of a name");
    arrput(*list, value);
    return NULL;
}

static struct error *add_thread(struct arguments *arguments, const char *value)
{
    return add_wanted(&arguments->selection.threads, value);
}

static struct error *add_process(struct arguments *arguments, const char *value)
{
    return add_wanted(&arguments->selection.processes, value);
}

static struct error *add_states(struct arguments *arguments, const char *value)
{
    do {
        size_t length = strcspn(value += strspn(value, " "), ", "), state = 0;
        AUTO(heap) char *word = xformat("%.*s", (int)length, value);
        for (char *dash = word; (dash = strchr(dash, '-'));)
            *dash = '_';
        TRY(words_choose(word, state_names, STATE_COUNT, &state));
        arguments->selection.states |= 1U << state;
        value += length + strspn(value + length, ", ");
    } while (*value);
    return NULL;
}

static struct error *set_focus(struct arguments *arguments, const char *value)
{
    if (arguments->selection.focus)
        return error_new(ERROR_USAGE, "give one expression. Write 'a|b' for either of two");
    arguments->selection.focus = value;
    AUTO(pattern) struct pattern *pattern = NULL;
    return pattern_new(value, &pattern);
}

static struct error *set_fail_above(struct arguments *arguments, const char *value)
{
    arguments->fails_above = true;
    return value_points(value, &arguments->fail_above_points);
}

static struct error *set_otlp(struct arguments *arguments, const char *value)
{
    return set_once(&arguments->agent.otlp_url, value);
}

static struct error *set_pyroscope(struct arguments *arguments, const char *value)
{
    return set_once(&arguments->agent.pyroscope_url, value);
}

static struct error *set_headers(struct arguments *arguments, const char *value)
{
    return set_once(&arguments->agent.headers_path, value);
}

static struct error *set_token(struct arguments *arguments, const char *value)
{
    return set_once(&arguments->agent.token_path, value);
}

static struct error *set_ca(struct arguments *arguments, const char *value)
{
    return set_once(&arguments->agent.ca_path, value);
}

static struct error *set_spool(struct arguments *arguments, const char *value)
{
    return set_once(&arguments->agent.spool_path, value);
}

static struct error *set_metrics(struct arguments *arguments, const char *value)
{
    return set_once(&arguments->agent.metrics_address, value);
}

static struct error *set_interval(struct arguments *arguments, const char *value)
{
    uint64_t *interval_ns = &arguments->agent.interval_ns;
    TRY(value_duration(value, interval_ns));
    if (*interval_ns < NS_PER_S || *interval_ns > 3600 * NS_PER_S)
        return error_new(ERROR_USAGE, "give a time from 1s to 1h");
    return NULL;
}

static struct error *set_timeout(struct arguments *arguments, const char *value)
{
    TRY(value_duration(value, &arguments->agent.timeout_ns));
    if (!has_time_unit(value) && arguments->agent.timeout_ns >= 500 * NS_PER_S)
        return error_new(ERROR_USAGE, "that could be seconds or milliseconds. Give a unit: 10s");
    return arguments->agent.timeout_ns ? NULL : error_new(ERROR_USAGE, "give a time, like 10s");
}

static struct error *set_spool_size(struct arguments *arguments, const char *value)
{
    return value_size(value, &arguments->agent.spool_bytes);
}

static struct error *set_spool_age(struct arguments *arguments, const char *value)
{
    TRY(value_duration(value, &arguments->agent.spool_age_ns));
    if (!has_time_unit(value))
        return error_new(ERROR_USAGE, "that could be seconds, hours or days. Give a unit: 24h");
    return NULL;
}

static const char *const diff_formats[] = {"text", "flamegraph"};

#define FLAG(member)                                                                               \
    {                                                                                              \
        true, offsetof(struct arguments, member)                                                   \
    }

/* The commands that sample a live target, and those that write outputs. */
#define SAMPLERS (COMMAND_RECORD | COMMAND_TOP)
#define WRITERS (COMMAND_RECORD | COMMAND_REPORT)
#define READERS (COMMAND_REPORT | COMMAND_DIFF)

/* clang-format off */
const struct cli_option cli_options[] = {
    {.heading = "Target",
     .name = "pid", .letter = 'p', .value = "PID", .apply = set_pid,
     .commands = SAMPLERS | COMMAND_DUMP | COMMAND_DOCTOR,
     .offer.kind = OFFER_PIDS,
     .help = "attach to a running process; may be repeated"},
    {.name = "subprocesses", .letter = 's', .commands = SAMPLERS | COMMAND_DUMP,
     .flag = FLAG(capture.reach.subprocesses),
     .help = "its descendants too, present and future"},
    {.name = "all", .commands = SAMPLERS | COMMAND_DUMP | COMMAND_AGENT,
     .flag = FLAG(capture.reach.all),
     .help = "every CPython process in our PID namespace and those below it"},
    {.name = "container", .value = "ID", .commands = SAMPLERS | COMMAND_DUMP | COMMAND_AGENT,
     .apply = set_container,
     .help = "those of them in one container, by its id or the start of that"},
    {.name = "cgroup", .value = "PATH", .commands = SAMPLERS | COMMAND_DUMP | COMMAND_AGENT,
     .apply = set_cgroup,
     .offer.kind = OFFER_FILES,
     .help = "those of them in one cgroup, or below it"},
    {.name = "core", .letter = 'c', .value = "FILE", .commands = COMMAND_DUMP, .apply = set_core,
     .offer.kind = OFFER_FILES,
     .help = "a process that has left a core file"},
    {.name = "exit-status", .commands = COMMAND_RECORD | COMMAND_TOP, .flag = FLAG(exit_status),
     .help = "exit with the launched command's status"},
    {.name = "capture", .commands = COMMAND_RECORD, .flag = FLAG(capture_output),
     .help = "give the launched command no input, and show its output only if it fails"},

    {.heading = "Sampling",
     .name = "rate", .letter = 'r', .alias = "sampling-rate", .value = "RATE", .initial = "100",
     .commands = SAMPLERS, .apply = set_rate,
     .help = "samples a second, up to 20 kHz: 250, 1khz, 10k"},
    {.name = "rate", .letter = 'r', .alias = "sampling-rate", .value = "RATE", .initial = "19",
     .commands = COMMAND_AGENT, .apply = set_rate,
     .help = "samples a second, on each CPU"},
    {.name = "duration", .letter = 'd', .value = "TIME", .initial = "unlimited",
     .commands = SAMPLERS | COMMAND_AGENT,
     .apply = set_duration,
     .help = "stop after this long: 0.5, 500ms, 30s, 5m, 1.5h"},
    {.name = "mode", .value = "MODE", .initial = "cpu", .commands = SAMPLERS & ~COMMAND_TOP,
     .apply = set_mode,
     .offer = WORDS(mode_names),
     .help = "cpu for time on a CPU; wall for all of every thread's time, waits included; gil "
             "for CPU time that holds the GIL; exception for CPU time spent on exceptions; "
             "memory for net growth of resident memory"},
    {.name = "mode", .value = "MODE", .commands = COMMAND_TOP, .apply = set_mode,
     .offer = {OFFER_WORDS, mode_names, MODE_MEMORY},
     .help = "wall to count waits in the functions' times too; cpu, gil or exception for only "
             "that time, at less cost (default: waits by thread, and CPU time by function)"},
    {.name = "mode", .value = "MODE", .initial = "cpu", .commands = COMMAND_AGENT,
     .apply = set_mode,
     .offer = {OFFER_WORDS, mode_names, MODE_MEMORY},
     .help = "cpu, gil or exception for that time; wall for waits too, those for the GIL among "
             "them, at more cost"},
    {.name = "delay", .value = "TIME", .initial = "1", .commands = COMMAND_TOP, .apply = set_delay,
     .help = "between refreshes, to the nearest second"},
    {.name = "gil", .letter = 'g', .implied = "gil", .commands = SAMPLERS | COMMAND_AGENT,
     .apply = use_gil,
     .help = "the same as --mode gil"},
    {.name = "idle", .letter = 'i', .implied = "wall", .commands = SAMPLERS | COMMAND_AGENT,
     .apply = use_idle,
     .help = "the same as --mode wall"},
    {.name = "native", .letter = 'n', .implied = "work", .takes_suffix = true,
     .commands = SAMPLERS | READERS | COMMAND_DUMP, .apply = set_native,
     .help = "C frames too; --native=all also shows the interpreter's own plumbing"},
    {.name = "kernel", .commands = SAMPLERS, .flag = FLAG(capture.kernel),
     .help = "the kernel's frames on top"},
    {.name = "opcodes", .commands = SAMPLERS & ~COMMAND_TOP, .flag = FLAG(capture.opcodes),
     .help = "note the bytecode instruction of each top frame, for html, text and jsonl"},
    {.name = "async-aware", .commands = SAMPLERS | COMMAND_DUMP | COMMAND_AGENT,
     .flag = FLAG(capture.async_aware),
     .help = "asyncio's tasks and gevent's greenlets, and what stalls their event loop"},
    {.name = "stall", .value = "TIME", .commands = SAMPLERS | COMMAND_AGENT,
     .apply = set_stall,
     .help = "how long one callback or one step of a task may keep the event loop; implies "
             "--async-aware (default: 50ms)"},
    {.name = "backend", .value = "NAME", .initial = "auto",
     .commands = SAMPLERS | COMMAND_DOCTOR, .apply = set_backend,
     .offer = WORDS(backend_names),
     .help = "bpf; read, which reads from outside and needs no root for a command; or auto, "
             "which takes bpf where it can"},
    {.name = "backend", .value = "NAME", .initial = "bpf", .commands = COMMAND_AGENT,
     .apply = set_backend,
     .offer = {OFFER_WORDS, backend_names + BACKEND_BPF, 1},
     .help = "a whole host needs bpf"},
    {.name = "nonblocking", .commands = SAMPLERS | COMMAND_DUMP, .flag = FLAG(capture.nonblocking),
     .help = "never pause the target, which only the read backend's sampling does"},
    {.name = "reads", .commands = COMMAND_DOCTOR, .flag = FLAG(compare_reads),
     .help = "compare ways of reading the process from outside, by their failed and torn reads"},
    {.name = "allow-unsafe-kernel", .commands = SAMPLERS | COMMAND_DOCTOR | COMMAND_AGENT,
     .flag = FLAG(capture.allow_unsafe_kernel),
     .help = "sample even on a kernel version that sampling can freeze"},

    {.heading = "Store",
     .name = "otlp", .value = "URL", .commands = COMMAND_AGENT, .apply = set_otlp,
     .help = "push OTLP/HTTP profiles, which are alpha, as of opentelemetry-proto 1.10 and 1.11 "
             "(default: $OTEL_EXPORTER_OTLP_ENDPOINT)"},
    {.name = "pyroscope", .value = "URL", .commands = COMMAND_AGENT, .apply = set_pyroscope,
     .help = "push to Pyroscope instead"},
    {.name = "interval", .value = "TIME", .initial = "10", .commands = COMMAND_AGENT,
     .apply = set_interval,
     .help = "between pushes, to the nearest second"},
    {.name = "timeout", .value = "TIME", .commands = COMMAND_AGENT, .apply = set_timeout,
     .help = "for one request (default: 10s)"},
    {.name = "headers-file", .value = "FILE", .commands = COMMAND_AGENT, .apply = set_headers,
     .offer.kind = OFFER_FILES,
     .help = "headers to send, a 'Name: value' on each line"},
    {.name = "token-file", .value = "FILE", .commands = COMMAND_AGENT, .apply = set_token,
     .offer.kind = OFFER_FILES,
     .help = "a bearer token to send (default: the token in $PYBPFPROF_TOKEN)"},
    {.name = "ca-file", .value = "FILE", .commands = COMMAND_AGENT, .apply = set_ca,
     .offer.kind = OFFER_FILES,
     .help = "the certificates to trust, as PEM (default: the system's)"},

    {.heading = "On this host",
     .name = "spool", .value = "DIR", .commands = COMMAND_AGENT, .apply = set_spool,
     .offer.kind = OFFER_FILES,
     .help = "for what waits to be pushed or, with no store, for rolling recordings (default: "
             "$STATE_DIRECTORY, else /var/lib/pybpfprof)"},
    {.name = "spool-size", .value = "SIZE", .initial = "256MiB", .commands = COMMAND_AGENT,
     .apply = set_spool_size,
     .help = "past this, the oldest goes"},
    {.name = "spool-age", .value = "TIME", .initial = "24h", .commands = COMMAND_AGENT,
     .apply = set_spool_age,
     .help = "what is older goes too"},
    {.name = "metrics", .value = "ADDRESS", .commands = COMMAND_AGENT, .apply = set_metrics,
     .help = "serve /metrics for Prometheus: 127.0.0.1:9464, or :9464 for every interface"},

    {.heading = "Output",
     .name = "output", .letter = 'o', .value = "PATH", .commands = WRITERS, .apply = add_output,
     .offer.kind = OFFER_FILES,
     .help = "where to write; may be repeated; - is stdout (default: NAME-TIMESTAMP.html; "
             "for report, the text table on stdout)"},
    {.name = "format", .letter = 'f', .value = "NAME", .commands = WRITERS, .apply = add_format,
     .offer.kind = OFFER_FORMATS,
     .help = "one of the formats below (default: by the extension of PATH, else flamegraph)"},
    {.name = "output", .letter = 'o', .value = "PATH", .commands = COMMAND_DIFF,
     .apply = add_output,
     .offer.kind = OFFER_FILES,
     .help = "also write a differential flame graph (.svg) or the table (.txt); may be repeated"},
    {.name = "format", .letter = 'f', .value = "NAME", .commands = COMMAND_DIFF,
     .apply = add_format,
     .offer = WORDS(diff_formats),
     .help = "text or flamegraph (default: by the extension of PATH)"},
    {.name = "fail-above", .value = "POINTS", .commands = COMMAND_DIFF, .apply = set_fail_above,
     .help = "exit with 3 if a function's share of the time rose by more than this, and by more "
             "than noise: 5%"},
    {.name = "flamegraph", .implied = "flamegraph", .commands = WRITERS, .apply = add_format,
     .help = "the same as --format flamegraph"},
    {.name = "source", .commands = WRITERS, .flag = FLAG(output.embeds_source),
     .help = "put the program's source files in the html report, with the time of each line"},
    {.name = "heatmap", .implied = "html", .commands = WRITERS, .apply = use_heatmap,
     .help = "the same as --format html --source"},
    {.name = "collapsed", .implied = "raw", .commands = WRITERS, .apply = add_format,
     .help = "the same as --format raw"},
    {.name = "jsonl", .implied = "jsonl", .commands = WRITERS, .apply = add_format,
     .help = "the same as --format jsonl"},
    {.name = "json", .letter = 'j', .commands = COMMAND_DUMP, .flag = FLAG(json),
     .help = "an array of threads, as JSON"},
    {.name = "locals", .letter = 'l', .commands = COMMAND_DUMP, .apply = show_more_locals,
     .help = "the variables of each frame; repeat it (-ll) for longer values"},
    {.name = "gecko", .implied = "gecko", .commands = WRITERS, .apply = add_format,
     .help = "the same as --format gecko; implies --mode wall unless a mode is given"},
    {.name = "pstats", .implied = "pstats", .commands = WRITERS, .apply = add_format,
     .help = "the same as --format pstats"},
    {.name = "binary", .implied = "recording", .commands = WRITERS, .apply = add_format,
     .help = "the same as --format recording"},
    {.name = "compression", .value = "KIND", .initial = "auto", .commands = WRITERS,
     .apply = set_compression,
     .offer = WORDS(compression_names),
     .help = "of a recording: auto or none"},
    {.name = "hideprogress", .commands = COMMAND_RECORD, .flag = FLAG(hide_progress),
     .help = "no progress on a terminal"},

    {.heading = "Filters",
     .name = "from", .value = "TIME", .commands = READERS, .apply = set_from,
     .help = "leave out what is earlier: 5s or 1m30s after the start, -10s before the end, 14:02, "
             "2026-03-01T14:02:30Z"},
    {.name = "to", .value = "TIME", .commands = READERS, .apply = set_to,
     .help = "leave out what is later"},
    {.name = "process", .value = "WHICH", .commands = READERS, .apply = add_process,
     .offer.kind = OFFER_PIDS,
     .help = "a pid, a part of a command line, or a container's id; may be repeated"},
    {.name = "thread", .value = "WHICH", .commands = READERS, .apply = add_thread,
     .help = "a tid, a name, or a part of one; may be repeated"},
    {.name = "state", .value = "LIST", .commands = READERS, .apply = add_states,
     .offer = WORDS(state_names),
     .help = "any of running, runnable, gil_wait, lock_wait, io_wait, sleep and waiting, with "
             "commas between"},
    {.name = "focus", .value = "REGEX", .commands = READERS, .apply = set_focus,
     .help = "only the stacks with a frame whose name, file or line matches"},

    {.heading = "Frames",
     .name = "function", .letter = 'F', .commands = WRITERS, .apply = use_definition_lines,
     .help = "one frame for each function, at its first line"},
    {.name = "nolineno", .commands = WRITERS, .apply = use_no_lines,
     .help = "one frame for each function, with no line"},
    {.name = "full-filenames", .commands = WRITERS | COMMAND_TOP | COMMAND_DUMP,
     .flag = FLAG(output.shape.full_filenames),
     .help = "whole paths, not cut to the package"},
    {.name = "threads", .letter = 't', .commands = WRITERS, .flag = FLAG(output.options.threads),
     .help = "a root frame for each thread"},
    {.name = "tasks", .commands = WRITERS, .flag = FLAG(output.options.tasks),
     .help = "in raw and flamegraph, suspended tasks in place of threads; implies --async-aware "
             "and wall mode"},
    {.name = "merge-processes", .commands = WRITERS, .flag = FLAG(output.options.merge_processes),
     .help = "no root frames for processes, so that a pool's workers add up"},
    {.name = "no-gc", .commands = WRITERS | COMMAND_DIFF | COMMAND_TOP,
     .flag = FLAG(output.shape.no_gc_frames),
     .help = "no <GC> frames: a collection counts for the line that set it off"},
    {.name = "exclude-gc", .commands = WRITERS | COMMAND_DIFF,
     .flag = FLAG(output.shape.exclude_gc),
     .help = "leave out the samples taken during a collection"},

    {.heading = "Text table",
     .name = "sort", .value = "KEY", .initial = "own", .commands = WRITERS, .apply = set_sort,
     .offer = WORDS(sort_names),
     .help = "own, cumulative or name"},
    {.name = "limit", .value = "ROWS", .initial = "25",
     .commands = WRITERS | COMMAND_DIFF | COMMAND_TOP,
     .apply = set_limit,
     .help = "how many rows; 0 for all"},
    {.name = "no-summary", .commands = WRITERS, .flag = FLAG(output.options.no_summary),
     .help = "the table without its legend and hot spots"},

    {.heading = "Accepted for other profilers' command lines",
     .name = "all-threads", .letter = 'a', .commands = SAMPLERS,
     .help = "all threads are always profiled"},
    {.name = "blocking", .commands = SAMPLERS | COMMAND_DUMP,
     .help = "the read backend pauses running threads unless told not to"},

    {.heading = "General",
     .name = "help", .letter = 'h', .commands = COMMAND_ANY, .flag = FLAG(help),
     .help = "show this help"},
    {.name = "version", .letter = 'V', .commands = COMMAND_ANY, .flag = FLAG(version),
     .help = "show the version"},
    {0},
};
/* clang-format on */
