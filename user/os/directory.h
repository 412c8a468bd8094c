/* The names in a directory. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

bool directory_exists(const char *path);

/* Fills an empty array, for AUTO(strings). The names are sorted by their bytes, and those that
 * start with a dot are left out. */
struct error *directory_list(const char *path, char ***names);
