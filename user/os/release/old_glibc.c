/* Lets objects and archives that were compiled against a new glibc be linked against 2.28.
 *
 * From 2.38 the headers send the functions that parse numbers to variants that also take C23's
 * prefix 0b. Nothing that we parse has one. The C library's headers are kept out of this file,
 * since they would send these calls there too. */

#include <stdarg.h>

#define PARSE_AS_BEFORE(type, name)                                                                \
    type name(const char *text, char **end, int base);                                             \
    type __isoc23_##name(const char *text, char **end, int base)                                   \
    {                                                                                              \
        return name(text, end, base);                                                              \
    }

PARSE_AS_BEFORE(long, strtol)
PARSE_AS_BEFORE(long long, strtoll)
PARSE_AS_BEFORE(unsigned long, strtoul)
PARSE_AS_BEFORE(unsigned long long, strtoull)

#define SCAN_AS_BEFORE(name)                                                                       \
    int __isoc99_v##name(void *source, const char *format, va_list args);                          \
    int __isoc23_##name(void *source, const char *format, ...)                                     \
    {                                                                                              \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        int count = __isoc99_v##name(source, format, args);                                        \
        va_end(args);                                                                              \
        return count;                                                                              \
    }

SCAN_AS_BEFORE(sscanf)
SCAN_AS_BEFORE(fscanf)
