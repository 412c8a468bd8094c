#include "base/figure.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/units.h"

struct figure figure_count(uint64_t count)
{
    char digits[sizeof("18446744073709551615")];
    int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
    struct figure figure = {0};
    char *out = figure.text;
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    return figure;
}

struct figure figure_duration(int64_t duration_ns)
{
    struct figure figure;
    double ms = (double)duration_ns / NS_PER_MS;
    if (fabs(ms) >= 999.95)
        snprintf(figure.text, sizeof(figure.text), "%.2f s", (double)duration_ns / NS_PER_S);
    else
        snprintf(figure.text, sizeof(figure.text), "%.*f ms", ms != 0 && fabs(ms) < 1 ? 2 : 1, ms);
    return figure;
}

struct figure figure_bytes(int64_t size_bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = (double)size_bytes;
    size_t unit = 0;
    for (; fabs(size) >= 999.5; unit++)
        size /= 1024;
    struct figure figure;
    snprintf(figure.text, sizeof(figure.text), "%.*f %s", unit > 1 && fabs(size) < 99.95 ? 1 : 0,
             size, units[unit]);
    return figure;
}

double percent(double part, double whole)
{
    return whole != 0 ? 100 * part / whole : 0;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
