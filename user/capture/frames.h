/* Turns the target's functions into a profile's frames. */
#pragma once

#include "cpython/function.h"
#include "os/process.h"
#include "profile/tables.h"

/* Remembers which directories of one process are packages. Zero it to start. */
struct packages {
    struct {
        char *key;
        bool value;
    } * directories;
};

void packages_clear(struct packages *packages);

/* The tail of `path` from its outermost package on, as py-spy shows it: "http/server.py". */
const char *packages_short_path(struct packages *packages, struct process *process,
                                const char *path);

/* A frame of `function`, with no line yet. */
struct frame function_frame(struct tables *tables, const struct function *function,
                            const char *short_path);
