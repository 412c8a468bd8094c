#include "base/log.h"

#include <stdio.h>

#include "base/scope.h"
#include "base/text.h"

static void (*diversion)(const char *message, void *context);
static void *diversion_context;

void log_divert(void (*listener)(const char *message, void *context), void *context)
{
    diversion = listener;
    diversion_context = context;
}

void log_message(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(heap) char *message = xvformat(format, args);
    va_end(args);
    AUTO(heap) char *printable = text_printable(message);
    if (diversion)
        diversion(printable, diversion_context);
    else
        fprintf(stderr, "pybpfprof: %s\n", printable);
}
