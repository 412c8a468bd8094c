/* The standard streams. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Keeps a file that we open from taking the place of a standard stream that was closed, where our
 * messages would end up inside it. */
void terminal_reserve_streams(void);

bool terminal_is_attached(FILE *stream);
