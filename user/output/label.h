/* How frames, threads, a run and its figures are spelled for people.
 *
 * Each label is printable (base/text.h) and its caller frees it. A format still has to escape its
 * own separators. */
#pragma once

#include "profile/profile.h"

/* As py-spy: `name (file:line)`, or `name (file)` without a line. A marker is its bare name. */
char *label_frame(const struct tables *tables, struct frame frame);

/* As py-spy: `thread (TID): name`, or `thread (TID)` without a name. */
char *label_thread(const struct profile_thread *thread);

/* What was profiled: `python3 app.py (pid 7, CPython 3.13.1)`. A long command is cut. */
char *label_target(const struct profile *profile);

/* How: `498 samples in 5.01 s at 100 Hz (cpu mode, bpf backend)`. */
char *label_run(const struct profile *profile);

/* Returned by value, so that it can be an argument of printf. */
struct figure {
    char text[32];
};

struct figure figure_count(uint64_t count);         /* 12,345 */
struct figure figure_duration(int64_t duration_ns); /* 1.25 s, 40.0 ms */

/* 0 of nothing. */
double percent(double part, double whole);

const char *plural(uint64_t count);
