/* How this system spells paths. */
#pragma once

#include <stdbool.h>
#include <string.h>

bool filename_is_separator(char character);

/* The names to try in turn, from `number` 1 on: STEM.EXT, STEM-2.EXT, ... and at last NULL.
 * `extension` has its dot. The caller frees it. */
char *filename_numbered(const char *stem, int number, const char *extension);

/* What follows the last separator, or all of `path`. */
static inline const char *filename_last_part(const char *path)
{
    const char *part = path + strlen(path);
    while (part > path && !filename_is_separator(part[-1]))
        part--;
    return part;
}
