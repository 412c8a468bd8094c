/* The standard streams. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Keeps a file that we open from taking the place of a standard stream that was closed, where our
 * messages would end up inside it. */
void terminal_reserve_streams(void);

bool terminal_is_attached(FILE *stream);

struct terminal_window {
    bool takes_drawing; /* it is a terminal, it moves its cursor, and we are not a background job */
    int rows;           /* 0 where unknown */
    int columns;
};

struct terminal_window terminal_window(FILE *stream);
