#include "os/posix/dialect.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "os/linux/proc.h"

const int directory_access = O_PATH;
const char descriptor_directory[] = "/proc/self/fd";

/* The entry is held open, so that the link whose owner is reported is the one that is read. */
int entry_inspect(int directory, const char *name, struct entry_details *out)
{
    *out = (struct entry_details){0};
    AUTO(fd) int entry = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (entry < 0 || fstat(entry, &out->status) != 0)
        return errno;
    struct statfs filesystem;
    if (!S_ISLNK(out->status.st_mode) ||
        (fstatfs(entry, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC))
        return 0;
    return readlinkat(entry, "", out->target, sizeof(out->target) - 1) < 0 ? errno : 0;
}

bool entry_is_mount_point(int directory, const char *name)
{
    struct statx details;
    return statx(directory, name, AT_SYMLINK_NOFOLLOW, 0, &details) == 0 &&
           (details.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static ssize_t write_through(void *cookie, const char *bytes, size_t size_bytes)
{
    struct stream_writer *writer = cookie;
    writer->write(writer, bytes, size_bytes);
    return (ssize_t)size_bytes;
}

FILE *stream_open_writer(struct stream_writer *writer)
{
    return fopencookie(writer, "w", (cookie_io_functions_t){.write = write_through});
}

bool interrupt_is_from_keyboard(const siginfo_t *info)
{
    return info->si_code == SI_KERNEL;
}

int pid_parent(int pid)
{
    return (int)proc_status_number(pid, "PPid");
}
