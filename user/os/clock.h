#pragma once

#include <stdint.h>

/* The clock of every event, and of the kernel's own timestamps. */
uint64_t clock_monotonic_ns(void);

uint64_t clock_unix_ns(void);
