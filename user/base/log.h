/* Messages to the user, on stderr. */
#pragma once

#include "base/alloc.h"

/* Writes one line, "pybpfprof: ...". Its arguments may hold a target's text. */
void log_message(const char *format, ...) PRINTF_LIKE(1, 2);

/* Hands each message, printable, to `listener` instead; NULL ends that. */
void log_divert(void (*listener)(const char *message, void *context), void *context);
