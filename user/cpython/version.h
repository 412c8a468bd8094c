/* Which CPython an object file holds. */
#pragma once

#include <stdbool.h>

#include "os/image.h"

struct python_version {
    int major;
    int minor;
    int patch;
    char stage[8]; /* "a1", "b2", "rc1"; empty for a final release */
    bool free_threaded;
    bool traces_refs; /* every object has two more pointers in front, which no layout allows for */
};

enum {
    VERSION_TEXT_BYTES = 48,
};

/* Returns false if `image` holds no CPython. `runtime` is the address of its _PyRuntime, or 0. */
bool version_find(struct memory *memory, const struct image *image, remote_addr runtime,
                  struct python_version *out);

/* "3.13.1", "3.14.0rc2", "3.13.1t" */
void version_text(const struct python_version *version, char out[VERSION_TEXT_BYTES]);
