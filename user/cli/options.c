#include "cli/options.h"

#include <strings.h>

#include "base/containers.h"
#include "cli/command.h"
#include "cli/destinations.h"
#include "cli/values.h"
#include "cli/words.h"

static struct error *set_pid(struct arguments *arguments, const char *value)
{
    if (arguments->pid)
        return error_new(ERROR_USAGE, "only one process can be given");
    return value_pid(value, &arguments->pid);
}

static struct error *set_rate(struct arguments *arguments, const char *value)
{
    return value_rate(value, &arguments->capture.period_ns);
}

static struct error *set_duration(struct arguments *arguments, const char *value)
{
    return value_duration(value, &arguments->duration_ns);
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

static struct error *check_backend(struct arguments *arguments, const char *value)
{
    static const char *const names[] = {"auto", "bpf"};
    (void)arguments;
    size_t backend = 0;
    return words_choose(value, names, COUNT_OF(names), &backend);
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

static struct error *set_sort(struct arguments *arguments, const char *value)
{
    static const char *const names[] = {
        [SORT_OWN] = "own", [SORT_CUMULATIVE] = "cumulative", [SORT_NAME] = "name"};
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
            value = names[others[i].key];
    size_t key = 0;
    TRY(words_choose(value, names, COUNT_OF(names), &key));
    arguments->output.options.sort = key;
    return NULL;
}

static struct error *set_limit(struct arguments *arguments, const char *value)
{
    return value_count(value, &arguments->output.options.limit);
}

#define FLAG(member)                                                                               \
    {                                                                                              \
        true, offsetof(struct arguments, member)                                                   \
    }

/* The commands that sample a live target, and those that write outputs. */
#define SAMPLERS COMMAND_RECORD
#define WRITERS COMMAND_RECORD

/* clang-format off */
const struct cli_option cli_options[] = {
    {.heading = "Target",
     .name = "pid", .letter = 'p', .value = "PID", .commands = SAMPLERS | COMMAND_DOCTOR,
     .apply = set_pid,
     .help = "attach to a running process"},
    {.name = "exit-status", .commands = COMMAND_RECORD, .flag = FLAG(exit_status),
     .help = "exit with the launched command's status"},

    {.heading = "Sampling",
     .name = "rate", .letter = 'r', .alias = "sampling-rate", .value = "RATE", .initial = "100",
     .commands = SAMPLERS, .apply = set_rate,
     .help = "samples a second, up to 20 kHz: 250, 1khz, 10k"},
    {.name = "duration", .letter = 'd', .value = "TIME", .initial = "unlimited",
     .commands = SAMPLERS, .apply = set_duration,
     .help = "stop after this long: 0.5, 500ms, 30s, 5m, 1.5h"},
    {.name = "mode", .value = "MODE", .initial = "cpu", .commands = SAMPLERS, .apply = set_mode,
     .help = "cpu for time on a CPU; wall for all of every thread's time, waits included; gil "
             "for CPU time that holds the GIL; exception for CPU time spent on exceptions"},
    {.name = "gil", .letter = 'g', .implied = "gil", .commands = SAMPLERS, .apply = set_mode,
     .help = "the same as --mode gil"},
    {.name = "idle", .letter = 'i', .implied = "wall", .commands = SAMPLERS, .apply = set_mode,
     .help = "the same as --mode wall"},
    {.name = "opcodes", .commands = SAMPLERS, .flag = FLAG(capture.opcodes),
     .help = "note the bytecode instruction of each top frame, for the text and jsonl formats"},
    {.name = "backend", .value = "NAME", .initial = "auto", .commands = SAMPLERS,
     .apply = check_backend,
     .help = "auto or bpf"},
    {.name = "allow-unsafe-kernel", .commands = SAMPLERS | COMMAND_DOCTOR,
     .flag = FLAG(capture.allow_unsafe_kernel),
     .help = "sample even on a kernel version that sampling can freeze"},

    {.heading = "Output",
     .name = "output", .letter = 'o', .value = "PATH", .commands = WRITERS, .apply = add_output,
     .help = "where to write; may be repeated; - is stdout (default: NAME-TIMESTAMP.svg)"},
    {.name = "format", .letter = 'f', .value = "NAME", .commands = WRITERS, .apply = add_format,
     .help = "one of the formats below (default: by the extension of PATH, else flamegraph)"},
    {.name = "flamegraph", .implied = "flamegraph", .commands = WRITERS, .apply = add_format,
     .help = "the same as --format flamegraph"},
    {.name = "collapsed", .implied = "raw", .commands = WRITERS, .apply = add_format,
     .help = "the same as --format raw"},
    {.name = "jsonl", .implied = "jsonl", .commands = WRITERS, .apply = add_format,
     .help = "the same as --format jsonl"},

    {.heading = "Frames",
     .name = "function", .letter = 'F', .commands = WRITERS, .apply = use_definition_lines,
     .help = "one frame for each function, at its first line"},
    {.name = "nolineno", .commands = WRITERS, .apply = use_no_lines,
     .help = "one frame for each function, with no line"},
    {.name = "full-filenames", .commands = WRITERS, .flag = FLAG(output.shape.full_filenames),
     .help = "whole paths, not cut to the package"},
    {.name = "threads", .letter = 't', .commands = WRITERS, .flag = FLAG(output.options.threads),
     .help = "a root frame for each thread"},
    {.name = "no-gc", .commands = WRITERS, .flag = FLAG(output.shape.no_gc_frames),
     .help = "no <GC> frames: a collection counts for the line that set it off"},
    {.name = "exclude-gc", .commands = WRITERS, .flag = FLAG(output.shape.exclude_gc),
     .help = "leave out the samples taken during a collection"},

    {.heading = "Text table",
     .name = "sort", .value = "KEY", .initial = "own", .commands = WRITERS, .apply = set_sort,
     .help = "own, cumulative or name"},
    {.name = "limit", .value = "ROWS", .initial = "25", .commands = WRITERS, .apply = set_limit,
     .help = "how many rows; 0 for all"},
    {.name = "no-summary", .commands = WRITERS, .flag = FLAG(output.options.no_summary),
     .help = "the table without its legend and hot spots"},

    {.heading = "Accepted for other profilers' command lines",
     .name = "all-threads", .letter = 'a', .commands = SAMPLERS,
     .help = "all threads are always profiled"},
    {.name = "nonblocking", .alias = "blocking", .commands = SAMPLERS,
     .help = "BPF needs no pause to read a whole stack"},
    {.name = "hideprogress", .commands = SAMPLERS, .flag = FLAG(hide_progress), .hidden = true,
     .help = "no progress on a terminal"},

    {.heading = "General",
     .name = "help", .letter = 'h', .commands = COMMAND_ANY, .flag = FLAG(help),
     .help = "show this help"},
    {.name = "version", .letter = 'V', .commands = COMMAND_ANY, .flag = FLAG(version),
     .help = "show the version"},
    {0},
};
/* clang-format on */
