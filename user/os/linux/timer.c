#include "os/timer.h"

#include <sys/prctl.h>
#include <time.h>

#include "base/alloc.h"
#include "base/units.h"

struct timer {
    int usual_slack_ns;
};

struct timer *timer_new(void)
{
    struct timer *timer = xalloc(sizeof(*timer));
    timer->usual_slack_ns = prctl(PR_GET_TIMERSLACK);
    /* With slack, the kernel would wake us together with a timer of the target's. */
    prctl(PR_SET_TIMERSLACK, 1UL);
    return timer;
}

void timer_free(struct timer *timer)
{
    if (timer)
        prctl(PR_SET_TIMERSLACK, (unsigned long)timer->usual_slack_ns);
    free(timer);
}

void timer_sleep_until(struct timer *timer, uint64_t deadline_ns)
{
    (void)timer;
    struct timespec deadline = {(time_t)(deadline_ns / NS_PER_S), (long)(deadline_ns % NS_PER_S)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
}
