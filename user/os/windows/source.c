#include "os/source.h"

#include <string.h>

#include "base/text.h"
#include "os/filename.h"
#include "os/windows/handles.h"

enum {
    MAX_SOURCE_BYTES = 4 << 20,
};

char *source_read_as_invoker(const char *path, const char **problem)
{
    /* The full path of a device, a pipe or another host's file begins with two backslashes. */
    AUTO(heap) char *full = _fullpath(NULL, path, 0);
    *problem = "it is not on a drive of this machine";
    if (!full || filename_is_separator(full[0]))
        return NULL;

    DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    AUTO(handle)
    HANDLE file = CreateFileA(full, GENERIC_READ, sharing, NULL, OPEN_EXISTING, 0, NULL);
    *problem =
        GetLastError() == ERROR_ACCESS_DENIED ? "permission was denied" : "there is no such file";
    LARGE_INTEGER size;
    if (file == INVALID_HANDLE_VALUE || !GetFileSizeEx(file, &size))
        return NULL;
    *problem = "it is larger than 4 MiB";
    if (size.QuadPart > MAX_SOURCE_BYTES)
        return NULL;

    AUTO(heap) char *bytes = xalloc(size.LowPart);
    DWORD count = 0;
    *problem = "it is not a regular file with text in it";
    bool is_text = GetFileType(file) == FILE_TYPE_DISK &&
                   ReadFile(file, bytes, size.LowPart, &count, NULL) && count &&
                   !memchr(bytes, '\0', count);
    return is_text ? text_from_bytes(bytes, count) : NULL;
}

static bool impersonate(const struct process *process)
{
    AUTO(handle) HANDLE token = NULL;
    return OpenProcessToken(process->handle, TOKEN_QUERY | TOKEN_DUPLICATE, &token) &&
           ImpersonateLoggedOnUser(token);
}

/* A process keeps its token after it has exited, for as long as we have its handle. */
char *source_read_as_process(struct process *process, bool as_anybody, const char *path,
                             const char **problem)
{
    *problem = "the profiler may not act as the target's user";
    if (!(as_anybody ? ImpersonateAnonymousToken(GetCurrentThread()) : impersonate(process)))
        return NULL;
    char *text = source_read_as_invoker(path, problem);
    RevertToSelf();
    return text;
}
