/* Prose for a terminal of 80 columns. */
#pragma once

#include <stdio.h>

/* Writes `text` from column `indent` on, and ends the line. `column` characters already stand on
 * the first line. A word is never split, so a path stays whole for copying. */
void wrap_write(FILE *file, int column, int indent, const char *text);
