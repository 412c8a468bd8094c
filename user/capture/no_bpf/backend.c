/* Takes the place of capture/bpf/ in a build without it. */

#include "capture/backend.h"

const struct backend bpf_backend = {.name = "bpf"};
