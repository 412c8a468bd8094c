#pragma once

#include "capture/backend.h"

void read_diagnose(struct capture_options options, struct process *process,
                   const struct python *python, struct diagnosis *diagnosis);

/* Reads the running threads in each of the ways of `enum pause_method`, and adds how each went. */
void read_compare_methods(struct process *process, const struct python *python,
                          struct check **checks);
