/* The user who ran us through sudo. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct invoker {
    uid_t uid;
    gid_t gid;
};

/* False unless we are root on behalf of someone who is not. */
bool invoker_find(struct invoker *out);

/* Gives up root for good and takes that user's groups, HOME and name. Sets errno if it fails. */
bool invoker_become(struct invoker invoker);
