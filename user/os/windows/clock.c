#include "os/clock.h"

#include "base/units.h"
#include "os/windows/win32.h"

#define UNIX_EPOCH_NS (11644473600ULL * NS_PER_S) /* Windows counts from 1601 */

enum {
    HIGH_RESOLUTION_TIMER = 2,
    NS_PER_TIMER_UNIT = 100,
};

uint64_t clock_monotonic_ns(void)
{
    LARGE_INTEGER count, per_second;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&per_second);
    return (uint64_t)((unsigned __int128)count.QuadPart * NS_PER_S / per_second.QuadPart);
}

uint64_t clock_unix_ns(void)
{
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return filetime_ns(now) - UNIX_EPOCH_NS;
}

/* Sleep() and plain timers wait for the system's tick, which comes every 15.6 ms. */
void clock_sleep_ns(uint64_t duration_ns)
{
    static HANDLE timer;
    if (!timer)
        timer = CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION_TIMER, TIMER_ALL_ACCESS);
    LARGE_INTEGER from_now = {.QuadPart = -(LONGLONG)(duration_ns / NS_PER_TIMER_UNIT + 1)};
    if (SetWaitableTimer(timer, &from_now, 0, NULL, NULL, FALSE))
        WaitForSingleObject(timer, INFINITE);
}
