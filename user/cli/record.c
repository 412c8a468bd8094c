#include <string.h>

#include "base/containers.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/pipeline.h"
#include "cli/progress.h"
#include "os/clock.h"
#include "os/launch.h"
#include "os/scratch.h"
#include "os/signals.h"
#include "os/terminal.h"

enum {
    GRACE_S = 5, /* within the ten that `docker stop` allows us */
};

struct run {
    const struct arguments *arguments;
    struct launch *launch; /* NULL when we attach */
    FILE *transcript;      /* of the command, with --capture */
    struct pipeline *pipeline;
    struct progress *progress; /* NULL when it is hidden */
    struct capture *capture;
};

static void run_release(struct run *run)
{
    progress_free(run->progress);
    /* A format that has not finished may still refer to the capture's tables. */
    pipeline_free(run->pipeline);
    capture_free(run->capture);
    launch_free(run->launch);
    if (run->transcript)
        fclose(run->transcript);
}

static struct error *check_target(const struct arguments *arguments)
{
    bool host_wide = reach_is_host_wide(&arguments->capture.reach);
    if (!arguments->pids && !arguments->operands && !host_wide)
        return error_new(ERROR_USAGE,
                         "nothing to profile. Give -p PID, --all, or a command after --");
    if (arguments->pids && arguments->operands)
        return error_new(ERROR_USAGE, "both --pid and a command (%s) are given. Choose one",
                         arguments->operands[0]);
    if (host_wide && (arguments->pids || arguments->operands))
        return error_new(
            ERROR_USAGE,
            "--all, --container and --cgroup choose the processes themselves. Leave out %s",
            arguments->pids ? "--pid" : "the command");
    if (!arguments->operands && arguments->exit_status)
        return error_new(ERROR_USAGE, "--exit-status needs a launched command");
    return NULL;
}

/* What default outputs are named after: the pid, the script, or else the program. */
static char *subject_of(const struct arguments *arguments)
{
    const struct reach *reach = &arguments->capture.reach;
    if (arguments->pids)
        return xformat("%d", arguments->pids[0]);
    if (!arguments->operands)
        return xformat("%.12s", reach->container ? reach->container
                                : reach->cgroup  ? "cgroup"
                                                 : "all");
    const char *path = arguments->operands[0];
    const char *end = path + strlen(path);
    for (char *const *word = arguments->operands; *word; word++) {
        const char *extension = strrchr(*word, '.');
        if (extension && strcmp(extension, ".py") == 0) {
            path = *word;
            end = extension;
            break;
        }
    }
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    return xformat("%.*s", (int)(end - name), name);
}

static struct sink *first_sink(struct run *run)
{
    const struct arguments *arguments = run->arguments;
    if (arguments->hide_progress)
        return pipeline_sink(run->pipeline);
    struct progress_options options = {arguments->duration_ns, .shares_terminal = run->launch};
    for (ptrdiff_t i = 0; i < arrlen(arguments->output.paths); i++)
        options.shares_terminal |= strcmp(arguments->output.paths[i], "-") == 0;
    run->progress = progress_new(options, pipeline_sink(run->pipeline));
    return progress_sink(run->progress);
}

static struct error *start(struct run *run)
{
    const struct arguments *arguments = run->arguments;
    if (arguments->operands && arguments->capture_output)
        TRY(scratch_open(&run->transcript));
    /* First, so that the command inherits neither our signal handling nor our raised limits. */
    if (arguments->operands)
        TRY(launch_hold(arguments->operands, run->transcript, &run->launch));
    signals_catch();

    AUTO(heap) char *subject = subject_of(arguments);
    TRY(pipeline_open(&arguments->output, subject, &run->pipeline));
    pipeline_record_in_place(run->pipeline);
    pipeline_expect_live_targets(run->pipeline);
    if (reach_is_open(&arguments->capture.reach) || arrlen(arguments->pids) > 1)
        pipeline_expect_several_processes(run->pipeline);
    struct capture_options options = arguments->capture;
    if (!arguments->mode_given && pipeline_prefers_wall(run->pipeline))
        options.mode = MODE_WALL;
    TRY(pipeline_check_mode(run->pipeline, options.mode));
    TRY(capture_open(options, &run->capture));
    if (run->launch)
        TRY(capture_add_launched(run->capture, launch_pid(run->launch)));
    for (ptrdiff_t i = 0; i < arrlen(arguments->pids); i++)
        TRY(capture_add_running(run->capture, arguments->pids[i]));
    if (signals_stop_request() != STOP_NONE)
        return error_new(ERROR_FAILED, "stopped before sampling began");
    TRY(capture_start(run->capture, first_sink(run)));

    if (!arguments->hide_progress && terminal_is_attached(stderr))
        log_message("sampling %.0f times a second. Press Ctrl-C to stop",
                    (double)NS_PER_S / (double)arguments->capture.period_ns);
    struct error *error = run->launch ? launch_release(run->launch) : NULL;
    if (error)
        error_free(capture_finish(run->capture));
    return error;
}

static struct error *sample(const struct run *run)
{
    uint64_t duration_ns = run->arguments->duration_ns;
    uint64_t deadline_ns = duration_ns ? clock_monotonic_ns() + duration_ns : UINT64_MAX;
    while (capture_has_targets(run->capture) && signals_stop_request() == STOP_NONE &&
           pipeline_is_writable(run->pipeline) && clock_monotonic_ns() < deadline_ns)
        TRY(capture_poll(run->capture, deadline_ns));
    return NULL;
}

static void show_transcript(FILE *transcript)
{
    char bytes[BUFSIZ];
    rewind(transcript);
    for (size_t count; (count = fread(bytes, 1, sizeof(bytes), transcript));)
        fwrite(bytes, 1, count, stderr);
}

/* Names the command's failure, if it had one, and returns its status. */
static int explain_command_end(const char *program, struct launch_result result)
{
    switch (result.fate) {
    case LAUNCH_EXITED:
        if (result.status != 0)
            log_message("%s exited with status %d", program, result.status);
        break;
    case LAUNCH_SIGNALLED:
        log_message("%s died of a signal: %s", program, result.signal_name);
        break;
    case LAUNCH_KILLED:
        log_message("%s was killed: it had not ended %d s after being asked to", program, GRACE_S);
        break;
    case LAUNCH_STOPPED:
        /* Being ended by --duration is no failure of the command's. */
        if (signals_stop_request() == STOP_NONE)
            return EXIT_STATUS_OK;
        break;
    }
    return result.status;
}

static struct error *record(const struct arguments *arguments, int *status)
{
    TRY(check_target(arguments));
    __attribute__((cleanup(run_release))) struct run run = {.arguments = arguments};
    TRY(start(&run));

    struct error *error = sample(&run);
    enum stop_request request = signals_stop_request();
    if (request == STOP_NONE && capture_has_targets(run.capture))
        request = STOP_TERMINATE;
    AUTO(error) struct error *finish_error = capture_finish(run.capture);
    if (!error)
        error = TAKE(finish_error);

    /* The files are safe before we wait for the command, and the summary follows its last words. */
    bool has_profile = !error || pipeline_has_samples(run.pipeline);
    if (has_profile)
        pipeline_finish(run.pipeline);
    struct launch_result result = {0};
    if (run.launch)
        result = launch_end(run.launch, request, GRACE_S * NS_PER_S);
    if (run.transcript && (error || (result.status && result.fate != LAUNCH_STOPPED)))
        show_transcript(run.transcript);
    bool written = has_profile && pipeline_report(run.pipeline);
    int command_status = run.launch ? explain_command_end(arguments->operands[0], result) : 0;

    if (!written)
        *status = EXIT_STATUS_FAILED;
    else if (arguments->exit_status)
        *status = command_status;
    return error;
}

const struct command record_command = {
    .name = "record",
    .bit = COMMAND_RECORD,
    .summary = "profile a program and write one or more outputs",
    .usages =
        (const char *const[]){"[OPTION...] -- COMMAND [ARG...]", "[OPTION...] --pid PID", NULL},
    .operands.kind = OFFER_COMMAND,
    .examples =
        (const struct example[]){
            {"Run a program and draw its flame graph",
             "sudo pybpfprof record -o profile.svg -- python3 app.py"},
            {"Watch a running process for 30 seconds and print its top functions",
             "sudo pybpfprof record -p 1234 -d 30s -F -f text -o -"},
            {"Find what holds the GIL, by thread, in two formats at once",
             "sudo pybpfprof record -p 1234 -r 1khz --gil -t -o gil.svg -o gil.jsonl"},
            {0},
        },
    .run = record,
};
