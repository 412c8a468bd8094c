/* Takes a snapshot of live processes. It needs no BPF, and neither stops them nor writes to them.
 */
#pragma once

#include "base/error.h"
#include "profile/snapshot.h"

struct snapshot_options {
    bool descendants;
    bool full_filenames;
    size_t repr_limit_bytes; /* 0 for no variables */
};

/* With `descendants`, it is enough that one process runs CPython. Any that we may not or cannot
 * read is logged and left out. */
struct error *snapshot_take(int pid, struct snapshot_options options, struct snapshot **out);
