/* How this system spells paths. */
#pragma once

#include <stdbool.h>
#include <string.h>

bool filename_is_separator(char character);

/* What follows the last separator, or all of `path`. */
static inline const char *filename_last_part(const char *path)
{
    const char *part = path + strlen(path);
    while (part > path && !filename_is_separator(part[-1]))
        part--;
    return part;
}
