#include "base/containers.h"
#include "capture/snapshot.h"
#include "cli/command.h"
#include "output/snapshot.h"

enum {
    REPR_BYTES_PER_LEVEL = 128,
};

static struct error *dump(const struct arguments *arguments, int *status)
{
    (void)status;
    if (arguments->operands)
        return error_new(ERROR_USAGE, "unexpected '%s'. Name a running process with -p PID",
                         arguments->operands[0]);
    if (arrlen(arguments->pids) != 1)
        return error_new(ERROR_USAGE, "name a running process with -p PID");

    struct snapshot_options options = {
        .descendants = arguments->capture.reach.subprocesses,
        .full_filenames = arguments->output.shape.full_filenames,
        .repr_limit_bytes = (size_t)arguments->locals_level * REPR_BYTES_PER_LEVEL,
    };
    AUTO(snapshot) struct snapshot *snapshot = NULL;
    TRY(snapshot_take(arguments->pids[0], options, &snapshot));
    (arguments->json ? snapshot_write_json : snapshot_write_text)(stdout, snapshot);
    return command_finish_stdout();
}

const struct command dump_command = {
    .name = "dump",
    .bit = COMMAND_DUMP,
    .summary = "show every thread's stack and state, once",
    .usages = (const char *const[]){"[OPTION...] --pid PID", NULL},
    .examples =
        (const struct example[]){
            {"See where a process hangs", "sudo pybpfprof dump -p 1234"},
            {"With its workers, and the variables of each frame",
             "sudo pybpfprof dump -s -l -p 1234"},
            {0},
        },
    .run = dump,
};
