/* The parts of os/source.h that each system does in its own way. Both run in a child. */
#pragma once

#include <sys/stat.h>

#include "os/source.h"

/* Takes on, for good, the rights that source_read_as_process() promises. */
bool source_assume(struct process *process, bool as_anybody);

/* Looks `path` up as `process` would, or as we would if that is NULL, and sets `status`. Opens it
 * only if it is a regular file. Returns -1 otherwise, with errno set if `status` is not. */
int source_open(struct process *process, const char *path, struct stat *status);
