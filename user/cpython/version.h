/* Which CPython an object file holds. */
#pragma once

#include <stdbool.h>

#include "cpython/layout.h"
#include "os/image.h"

enum {
    VERSION_TEXT_BYTES = 48,
};

/* Returns false if `image` holds no CPython. `runtime` is the address of its _PyRuntime, or 0. */
bool version_find(struct memory *memory, const struct image *image, remote_addr runtime,
                  struct python_version *out);

/* "3.13.1", "3.14.0rc2", "3.13.1t" */
void version_text(const struct python_version *version, char out[VERSION_TEXT_BYTES]);
