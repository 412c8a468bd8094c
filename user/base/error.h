/* Errors as values. A function that can fail returns NULL, or an error that its caller owns. */
#pragma once

#include "base/alloc.h"
#include "base/scope.h"

enum error_kind {
    ERROR_FAILED,
    ERROR_USAGE,       /* the command line is wrong */
    ERROR_PERMISSION,  /* more privilege would help */
    ERROR_UNSUPPORTED, /* this kernel or this interpreter cannot do it */
    ERROR_NO_PROCESS,
    ERROR_NOT_PYTHON,
};

struct error {
    enum error_kind kind;
    char *message; /* names the thing, the cause and the remedy */
};

__attribute__((returns_nonnull, warn_unused_result)) struct error *
error_new(enum error_kind kind, const char *format, ...) PRINTF_LIKE(2, 3);

void error_free(struct error *error);
DEFINE_AUTO(error)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        struct error *error_ = (call);                                                             \
        if (error_)                                                                                \
            return error_;                                                                         \
    } while (0)
