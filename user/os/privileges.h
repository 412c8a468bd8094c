/* Gives up, for good, the privileges that the rest of a run has no use for. */
#pragma once

#include <stdbool.h>

/* Reading targets and writing files are always kept. */
struct privilege_needs {
    bool uses_bpf;        /* programs that are loaded already, and breakpoints */
    bool signals_command; /* which may run as another user */
    bool acts_as_targets; /* to open the files that they name */
};

/* Children that exist already keep what they have, and so do other threads. It does nothing where
 * the system has no privileges that can be given up one by one. */
void privileges_drop(struct privilege_needs needs);
