#pragma once

#include "capture/backend.h"

void bpf_diagnose(struct capture_options options, struct process *process,
                  const struct python *python, struct diagnosis *diagnosis);
