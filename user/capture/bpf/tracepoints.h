/* Tells the kernel which tracepoint each tp_btf program is for, by the id of its type.
 *
 * To find those few ids itself, libbpf would hold two more copies of all of the kernel's types. */
#pragma once

#include <bpf/libbpf.h>

#include "capture/bpf/kernel_types.h"

/* Before an object is opened. */
void tracepoints_take_over(void);

/* Before it is loaded, and after the programs to load have been chosen. */
struct error *tracepoints_aim(struct bpf_object *object, const struct kernel_types *types);
