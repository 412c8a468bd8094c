/* Works out from -o and -f which format goes where. */
#pragma once

#include "cli/arguments.h"

struct destination {
    const char *path; /* NULL for a name of our choosing */
    const struct output_format *format;
};

/* Takes a format's name or its extension, in any case. */
struct error *format_by_name(const char *name, const struct output_format **out);

/* Appends at least one destination to the stb_ds array `out`. */
struct error *destinations_plan(const struct output_request *request, struct destination **out);
