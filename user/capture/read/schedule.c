#include "capture/read/schedule.h"

enum {
    LEAST_GAP_SHARE = 4, /* of a period, between the starts of two ticks' work */
};

static void advance(struct schedule *schedule)
{
    /* Knuth's linear congruential generator, whose low bits are poor. */
    schedule->random = schedule->random * 6364136223846793005ULL + 1442695040888963407ULL;
    schedule->due_ns += schedule->period_ns / 2 + (schedule->random >> 16) % schedule->period_ns;
}

struct schedule schedule_start(uint64_t period_ns, uint64_t now_ns)
{
    return (struct schedule){.period_ns = period_ns, .due_ns = now_ns, .random = now_ns};
}

struct tick schedule_take(struct schedule *schedule, uint64_t now_ns)
{
    struct tick tick = {.start_ns = schedule->due_ns};
    uint64_t least_due_ns = now_ns + schedule->period_ns / LEAST_GAP_SHARE;
    for (advance(schedule); schedule->due_ns < least_due_ns; advance(schedule)) {
        tick.start_ns = schedule->due_ns < now_ns ? schedule->due_ns : now_ns;
        tick.skipped++;
    }
    tick.end_ns = schedule->due_ns;
    return tick;
}

void schedule_rest(struct schedule *schedule, uint64_t began_ns, uint64_t now_ns)
{
    schedule->rested_ns = now_ns + (now_ns - began_ns) / 2;
}

uint64_t schedule_next_ns(const struct schedule *schedule)
{
    return schedule->due_ns > schedule->rested_ns ? schedule->due_ns : schedule->rested_ns;
}
