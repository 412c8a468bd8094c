#include "os/posix/source.h"

#include <fcntl.h>
#include <unistd.h>

#include "os/macos/process.h"

#define NOBODY ((uid_t)-2)

/* Without root we can only stay who we are, which is right for a target of our own. */
bool source_assume(struct process *process, bool as_anybody)
{
    struct kinfo_proc found;
    struct _ucred who = {.cr_uid = NOBODY, .cr_ngroups = 1, .cr_groups = {NOBODY}};
    if (!as_anybody && process_describe(process, &found) && found.kp_eproc.e_ucred.cr_ngroups > 0)
        who = found.kp_eproc.e_ucred;
    if (geteuid() != 0)
        return who.cr_uid == geteuid();
    return setgroups(who.cr_ngroups, who.cr_groups) == 0 && setgid(who.cr_groups[0]) == 0 &&
           setuid(who.cr_uid) == 0;
}

/* The file can be swapped between the two calls, so what was opened is looked at again. */
int source_open(struct process *process, const char *path, struct stat *status)
{
    AUTO(heap) char *found = process ? process_absolute_path(process, path) : xstrdup(path);
    if (stat(found, status) != 0 || !S_ISREG(status->st_mode))
        return -1;
    int fd = open(found, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0)
        fstat(fd, status);
    return fd;
}
