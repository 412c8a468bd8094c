#include "os/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <string.h>

#include "os/windows/win32.h"

enum {
    PATH_BYTES = 4 * MAX_PATH,
};

static const char *directory(void)
{
    static char path[PATH_BYTES];
    return GetTempPathA(sizeof(path), path) ? path : ".";
}

static struct error *failure(const char *cause)
{
    return error_new(ERROR_FAILED,
                     "cannot keep a temporary file in %s: %s. Set TMP to a directory with room",
                     directory(), cause);
}

struct error *scratch_open(FILE **out)
{
    char path[PATH_BYTES];
    if (!GetTempFileNameA(directory(), "pyb", 0, path))
        return failure(win32_cause(GetLastError()));
    int fd = open(path, O_RDWR | O_BINARY | O_TEMPORARY | O_NOINHERIT);
    *out = fd < 0 ? NULL : fdopen(fd, "w+b");
    return *out ? NULL : failure(strerror(errno));
}

struct error *scratch_rewind(FILE *file)
{
    if (fflush(file) != 0 || fseek(file, 0, SEEK_SET) != 0)
        return failure(strerror(errno));
    return ferror(file) ? failure("a write failed") : NULL;
}
