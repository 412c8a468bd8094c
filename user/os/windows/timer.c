#include "os/timer.h"

#include "os/clock.h"
#include "os/windows/win32.h"

struct timer {
    int usual_priority;
};

struct timer *timer_new(void)
{
    struct timer *timer = xalloc(sizeof(*timer));
    timer->usual_priority = GetThreadPriority(GetCurrentThread());
    /* Among equals, a thread that wakes waits for a busy one to use up its turn. */
    SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_HIGHEST);
    return timer;
}

void timer_free(struct timer *timer)
{
    if (timer)
        SetThreadPriority(GetCurrentThread(), timer->usual_priority);
    free(timer);
}

void timer_sleep_until(struct timer *timer, uint64_t deadline_ns)
{
    (void)timer;
    uint64_t now_ns = clock_monotonic_ns();
    if (deadline_ns > now_ns)
        clock_sleep_ns(deadline_ns - now_ns);
}
