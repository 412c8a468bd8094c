/* Sleeps that end within a fraction of a millisecond of when they should, for sampling at 1 kHz. */
#pragma once

#include <stdint.h>

#include "base/scope.h"

struct timer;

/* Whatever it changes to get that precision lasts until timer_free(). */
struct timer *timer_new(void);
void timer_free(struct timer *timer);
DEFINE_AUTO(timer)

/* `deadline_ns` is of os/clock.h, and may have passed. A request to stop may cut the sleep short.
 */
void timer_sleep_until(struct timer *timer, uint64_t deadline_ns);
