/* The parts of a diagnosis that every backend shares. */
#pragma once

#include "capture/diagnosis.h"
#include "capture/discovery.h"

void checks_add(struct check **checks, const char *topic, enum verdict verdict, const char *format,
                ...) PRINTF_LIKE(4, 5);

/* Adds a failure with the message of `error`, which it frees, or else a success with `otherwise`.
 * Returns whether it was a success. */
bool checks_add_outcome(struct check **checks, const char *topic, struct error *error,
                        const char *otherwise);

/* Adds what can be found out about a process by reading it. Returns it, and sets `*python`, if it
 * is running a CPython that we can read; else NULL. */
struct process *checks_add_target(struct check **checks, int pid, struct python *python);

/* Adds a check, and returns true, if the build gives no way to see a collection. */
bool checks_add_hidden_gc(struct check **checks, struct process *process,
                          const struct runtime *runtime);
