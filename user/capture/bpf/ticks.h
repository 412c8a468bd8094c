/* Runs a BPF program on every CPU at a given mean rate.
 *
 * A program that does something every 10 ms would stay in step with one timer of that period. So
 * each CPU has two, which share the rate in the golden ratio. Against any round period their phases
 * then spread as evenly as a sequence can, the mean is exact, and nothing has to be re-armed. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct ticks;

/* They start stopped. */
struct error *ticks_open(int program_fd, uint64_t period_ns, struct ticks **out);

void ticks_start(struct ticks *ticks);
void ticks_set_period(struct ticks *ticks, uint64_t period_ns);

void ticks_free(struct ticks *ticks);
DEFINE_AUTO(ticks)
