#include "base/error.h"

struct error *error_new(enum error_kind kind, const char *format, ...)
{
    struct error *error = xalloc(sizeof(*error));
    va_list args;
    va_start(args, format);
    error->kind = kind;
    error->message = xvformat(format, args);
    va_end(args);
    return error;
}

void error_free(struct error *error)
{
    if (!error)
        return;
    free(error->message);
    free(error);
}
