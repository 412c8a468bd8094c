#pragma once

#include <stdint.h>
#include <time.h>

#include "base/units.h"

/* The clock of every event, and of the kernel's own timestamps. */
uint64_t clock_monotonic_ns(void);

uint64_t clock_unix_ns(void);

/* Our own CPU time. Work that gets a share of a CPU is charged by this, so that one preemption does
 * not put off its next turn for long. On Windows it is the time that has passed. */
static inline uint64_t clock_cpu_ns(void)
{
    return (uint64_t)clock() * (NS_PER_S / CLOCKS_PER_SEC);
}

/* A signal may cut it short. */
void clock_sleep_ns(uint64_t duration_ns);
