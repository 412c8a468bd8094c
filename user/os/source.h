/* Reads a file whose name a target chose, with no more rights than someone who may see it. */
#pragma once

#include "os/process.h"

/* Both return the text (base/text.h) of a regular file, which the caller frees, or else NULL and a
 * constant `*problem`. Neither opens a device or a FIFO, or waits for long. */

/* Within the root of `process`, as its user and groups. Once it has exited these can no longer be
 * told, so the file must be readable by anybody; `as_anybody` asks for that in any case. */
char *source_read_as_process(struct process *process, bool as_anybody, const char *path,
                             const char **problem);

/* As the user who ran us, through sudo or not. */
char *source_read_as_invoker(const char *path, const char **problem);
