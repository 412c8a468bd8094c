#include "output/label.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

enum {
    COMMAND_LIMIT_BYTES = 56,
};

PRINTF_LIKE(1, 2) static char *printable(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(heap) char *text = xvformat(format, args);
    va_end(args);
    return text_printable(text);
}

char *label_frame(const struct tables *tables, struct frame frame)
{
    const char *name = tables_string(tables, frame.name);
    const char *file = tables_string(tables, frame.file);
    if (frame.kind == FRAME_MARKER)
        return text_printable(name);
    if (frame.kind != FRAME_PYTHON && !frame.name)
        return printable("0x%" PRIx32 " (%s)", frame.offset, file);
    if (frame.line)
        return printable("%s (%s:%" PRId32 ")", name, file, frame.line);
    return printable("%s (%s)", name, file);
}

char *label_thread(const struct profile_thread *thread)
{
    return printable("thread (%" PRId32 ")%s%s", thread->tid, thread->name[0] ? ": " : "",
                     thread->name);
}

/* Drops the program's directory, then cuts the end, until the command fits. */
static char *short_command(const char *command)
{
    if (strlen(command) > COMMAND_LIMIT_BYTES) {
        size_t start = strcspn(command, " ");
        while (start && command[start - 1] != '/')
            start--;
        command += start;
    }
    if (strlen(command) <= COMMAND_LIMIT_BYTES)
        return xstrdup(command);
    int length = COMMAND_LIMIT_BYTES - 3;
    while ((command[length] & 0xc0) == 0x80)
        length--;
    return xformat("%.*s...", length, command);
}

/* The earliest process that has samples, failing that the latest: a launcher that only execs is
 * not what the user means. */
static process_id main_process(const struct profile *profile, size_t *sampled_count)
{
    AUTO(heap) bool *sampled = xalloc(arrlenu(profile->processes) * sizeof(*sampled));
    process_id first = (process_id)arrlenu(profile->processes) - 1;
    *sampled_count = 0;
    for (size_t i = 0; i < hmlenu(profile->tallies); i++) {
        process_id id = profile->threads[profile->tallies[i].key.thread].process;
        *sampled_count += !sampled[id];
        sampled[id] = true;
        first = MIN(first, id);
    }
    return first;
}

char *label_target(const struct profile *profile)
{
    size_t count;
    process_id id = main_process(profile, &count);
    if (!id)
        return xstrdup("no Python process");
    const struct profile_process *process = &profile->processes[id];
    AUTO(heap) char *command = short_command(process->command);
    AUTO(heap)
    char *label = printable("%s (pid %" PRId32 "%s%s)", command, process->pid,
                            process->python[0] ? ", CPython " : "", process->python);
    if (count < 2)
        return TAKE(label);
    return xformat("%s and %zu more process%s", label, count - 1, count > 2 ? "es" : "");
}

char *label_run(const struct profile *profile)
{
    return printable("%s sample%s in %s at %s Hz (%s mode, %s backend)",
                     figure_count(profile->all.samples).text, plural(profile->all.samples),
                     figure_duration((int64_t)(profile->end_ns - profile->start_ns)).text,
                     figure_count(profile_rate_hz(profile)).text, mode_names[profile->start.mode],
                     profile->start.backend);
}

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

double percent(double part, double whole)
{
    return whole != 0 ? 100 * part / whole : 0;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
