/* Cuts the kernel's type information down to what our programs refer to.
 *
 * Left to itself, libbpf holds two copies of all 6 MB of it, which is most of our peak memory, and
 * searches all of it for each type. */
#pragma once

#include <bpf/btf.h>
#include <stdint.h>

#include "base/error.h"

struct kernel_types;

struct error *kernel_types_read(struct kernel_types **out);

/* The id of the type with that BTF_KIND_ and name, or 0. */
uint32_t kernel_types_find(const struct kernel_types *types, int kind, const char *name);

/* Writes to `fd`, as BTF, the types that have the name of one in `ours`. */
struct error *kernel_types_write(const struct kernel_types *types, const struct btf *ours, int fd);

void kernel_types_free(struct kernel_types *types);
DEFINE_AUTO(kernel_types)
