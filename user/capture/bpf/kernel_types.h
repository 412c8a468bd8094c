/* Cuts the kernel's type information down to what our programs refer to.
 *
 * Left to itself, libbpf holds two copies of all 6 MB of it, which is most of our peak memory, and
 * searches all of it for each type. */
#pragma once

#include <bpf/btf.h>

#include "base/error.h"

/* Writes to `fd`, as BTF, the kernel's types that have the name of one in `ours`. */
struct error *kernel_types_write(const struct btf *ours, int fd);
