#include "base/log.h"

#include <stdio.h>

#include "base/scope.h"
#include "base/text.h"

void log_message(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(heap) char *message = xvformat(format, args);
    va_end(args);
    AUTO(heap) char *printable = text_printable(message);
    fprintf(stderr, "pybpfprof: %s\n", printable);
}
