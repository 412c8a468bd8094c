/* The names in a directory. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct listing {
    char **names; /* stb_ds array, sorted by their bytes; without those that start with a dot */
};

bool directory_exists(const char *path);

struct error *directory_list(const char *path, struct listing **out);

void listing_free(struct listing *listing);
DEFINE_AUTO(listing)
