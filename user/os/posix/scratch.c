#include "os/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const char *directory(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && chosen[0] ? chosen : P_tmpdir;
}

static struct error *failure(const char *cause)
{
    return error_new(ERROR_FAILED,
                     "cannot keep a temporary file in %s: %s. Set TMPDIR to a directory with room",
                     directory(), cause);
}

struct error *scratch_open(FILE **out)
{
    AUTO(heap) char *path = xformat("%s/pybpfprof-XXXXXX", directory());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return failure(strerror(errno));
    unlink(path);
    *out = fdopen(fd, "w+");
    if (*out)
        return NULL;
    struct error *error = failure(strerror(errno));
    close(fd);
    return error;
}

struct error *scratch_rewind(FILE *file)
{
    if (fseek(file, 0, SEEK_SET) != 0)
        return failure(strerror(errno));
    return ferror(file) ? failure("a write failed") : NULL;
}
