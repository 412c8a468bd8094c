/* A plain sleep would be put off to share a wake-up with other timers. */
#include "os/timer.h"

#include <errno.h>
#include <sys/event.h>
#include <unistd.h>

#include "base/alloc.h"
#include "os/clock.h"

struct timer {
    int queue;
};

struct timer *timer_new(void)
{
    struct timer *timer = xalloc(sizeof(*timer));
    timer->queue = kqueue();
    return timer;
}

void timer_free(struct timer *timer)
{
    if (timer && timer->queue >= 0)
        close(timer->queue);
    free(timer);
}

void timer_sleep_until(struct timer *timer, uint64_t deadline_ns)
{
    uint64_t now_ns = clock_monotonic_ns();
    if (deadline_ns <= now_ns)
        return;
    struct kevent event = {.filter = EVFILT_TIMER,
                           .flags = EV_ADD | EV_ONESHOT,
                           .fflags = NOTE_NSECONDS | NOTE_CRITICAL,
                           .data = (intptr_t)(deadline_ns - now_ns)};
    if (kevent(timer->queue, &event, 1, &event, 1, NULL) < 0 ? errno != EINTR
                                                             : event.flags & EV_ERROR)
        clock_sleep_ns(deadline_ns - now_ns);
}
