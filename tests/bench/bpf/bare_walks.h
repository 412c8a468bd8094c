/* What bare_walks.c tells its BPF programs. */
#pragma once

#include "cpython/layout.h"
#include "os/memory.h"

enum {
    BARE_THREAD_SLOTS = 1024,
};

struct bare_targets {
    struct layout layout;
    uint64_t walks; /* 0 to read only the top frame of a thread that leaves its CPU */
    struct bare_thread {
        uint64_t tid;
        remote_addr state;
        uint64_t woken_ns;
    } threads[BARE_THREAD_SLOTS]; /* by tid, modulo their number */
};
