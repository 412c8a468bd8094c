#include "os/filename.h"

#include "base/alloc.h"

enum {
    MAX_NUMBER = 10000,
};

char *filename_numbered(const char *stem, int number, const char *extension)
{
    if (number > MAX_NUMBER)
        return NULL;
    return number == 1 ? xformat("%s%s", stem, extension)
                       : xformat("%s-%d%s", stem, number, extension);
}
