#include "os/linux/debug_files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "os/linux/proc.h"

static int locate(int pid, const char *path)
{
    if (!pid)
        return open(path, O_PATH | O_CLOEXEC);
    AUTO(heap) char *root_path = xformat("/proc/%d/root", pid);
    AUTO(fd) int root = open(root_path, O_PATH | O_CLOEXEC);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    return root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

int debug_file_open(int pid, const char *path)
{
    AUTO(fd) int place = locate(pid, path);
    struct stat status;
    if (place < 0 || fstat(place, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return -1;
    AUTO(heap) char *link = xformat("/proc/self/fd/%d", place);
    return open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int debug_file_download(const char *build_id)
{
    /* Linking to it would load libcurl, and all that that needs, at every start. */
    const char *servers = getenv("DEBUGINFOD_URLS");
    void *library = servers && *servers ? dlopen("libdebuginfod.so.1", RTLD_LAZY) : NULL;
    if (!library)
        return -1;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const char *, int, char **) = dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    void *client = begin && find && end ? begin() : NULL;
    if (!client)
        return -1;
    int fd = find(client, build_id, 0, NULL);
    end(client);
    return fd < 0 ? -1 : fd;
}
