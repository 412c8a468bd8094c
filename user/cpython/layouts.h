/* Chooses the layout of a running CPython. */
#pragma once

#include "base/error.h"
#include "cpython/layout.h"
#include "cpython/version.h"

/* Starts from the table of known builds, and takes over whatever the target publishes at `runtime`,
 * the address of its _PyRuntime. Refuses, by name, a version that has no layout. */
struct error *layout_for(const struct python_version *version, struct memory *memory,
                         remote_addr runtime, struct layout *out);
