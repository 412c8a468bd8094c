#include "os/posix/source.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "os/linux/identity.h"
#include "os/linux/proc.h"

bool source_assume(struct process *process, bool as_anybody)
{
    AUTO(identity) struct identity identity = identity_of_process(as_anybody ? NULL : process);
    return identity_assume(&identity);
}

int source_open(struct process *process, const char *path, struct stat *status)
{
    AUTO(fd) int place = process ? process_open_path(process, path) : open(path, O_PATH);
    if (place < 0 || fstat(place, status) != 0 || !S_ISREG(status->st_mode))
        return -1;
    AUTO(heap) char *link = xformat("/proc/self/fd/%d", place);
    return open(link, O_RDONLY);
}
