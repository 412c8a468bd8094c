/* Finds the directory entry that a path names, without letting another user's link steer root. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

struct path_entry {
    int directory; /* or negative; the caller closes it, even after an error */
    char name[NAME_MAX + 1];
    bool exists;
    struct stat status; /* a link only under /proc, where links lead to open files and not paths */
};

/* The error's message is the cause alone. */
struct error *path_entry_find(const char *path, struct path_entry *out);

/* Whether a file's owner is root, ourselves or the user who invoked sudo. */
bool path_trusts(uid_t owner);
