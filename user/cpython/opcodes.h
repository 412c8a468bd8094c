/* Names bytecode instructions as `dis` does, specialised and instrumented forms included. */
#pragma once

#include "cpython/instruction.h"
#include "cpython/version.h"

/* Names the instruction that the window's last unit belongs to. The name is never freed. Returns
 * NULL where the window, which may hold anything, leaves room for doubt. */
const char *opcode_name(const struct python_version *version,
                        const struct instruction_window *window);
