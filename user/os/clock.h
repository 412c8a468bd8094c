#pragma once

#include <stdint.h>

/* The clock of every event, and of the kernel's own timestamps. */
uint64_t clock_monotonic_ns(void);

uint64_t clock_unix_ns(void);

/* A signal may cut it short. */
void clock_sleep_ns(uint64_t duration_ns);
