#include "capture/backend.h"

static struct error *read_open(struct capture_options options, struct capture **out)
{
    (void)options;
    (void)out;
    return error_new(ERROR_UNSUPPORTED, "the read backend cannot sample yet.");
}

const struct backend read_backend = {.name = "read", .open = read_open};
