/* Numbers as people type them: units in any case, with or without spaces, and 10_000 as in Python.
 *
 * An error's message says what is wanted; the caller adds the option and its value. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* "100", "100 Hz", "1khz", "0.5k". */
struct error *value_rate(const char *text, uint64_t *period_ns);

/* "0.5", "500ms", "5 min", "1h30m". "unlimited" gives 0. */
struct error *value_duration(const char *text, uint64_t *duration_ns);

/* Decimal, or hexadecimal after "0x". */
struct error *value_pid(const char *text, int *pid);

struct error *value_count(const char *text, size_t *count);
