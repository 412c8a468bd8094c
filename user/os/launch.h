/* Runs a command as a shell would, but holds it before its first instruction until we are ready.
 *
 * It inherits the streams, signal dispositions and limits that we have at launch_hold(). Under sudo
 * it runs as the invoking user. Its pid stays reserved until launch_end() or launch_free(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "os/signals.h"

struct launch;

enum launch_fate {
    LAUNCH_EXITED,
    LAUNCH_SIGNALLED, /* by a signal that we did not ask for */
    LAUNCH_STOPPED,   /* by the signal that asked it to end */
    LAUNCH_KILLED,    /* by us, after the grace period */
};

struct launch_result {
    enum launch_fate fate;
    int status;              /* as a shell reports it: 128 + N for signal N */
    const char *signal_name; /* NULL if it exited */
};

/* `argv` ends with NULL and must outlive the launch. Unless `transcript` is NULL, the command
 * has no input, and both its outputs go there. */
struct error *launch_hold(char *const *argv, FILE *transcript, struct launch **out);

int launch_pid(const struct launch *launch);

/* Lets it go. Fails if the command cannot be run. */
struct error *launch_release(struct launch *launch);

/* Waits for the command to end. Unless `request` is STOP_NONE, first passes that on, and kills the
 * command if it is still there after `grace_ns`. */
struct launch_result launch_end(struct launch *launch, enum stop_request request,
                                uint64_t grace_ns);

/* Kills a command that launch_end() has not seen to. One that is still held never runs. */
void launch_free(struct launch *launch);
DEFINE_AUTO(launch)
