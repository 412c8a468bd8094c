#include "os/posix/source.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "base/containers.h"
#include "os/linux/proc.h"

enum {
    NOBODY = 65534,
    READING_CAPABILITIES = 1 << CAP_DAC_OVERRIDE | 1 << CAP_DAC_READ_SEARCH,
};

struct identity {
    uid_t uid;
    gid_t gid;
    gid_t *groups; /* stb_ds array */
    uint32_t capabilities;
};

static bool shares_user_namespace(struct process *process)
{
    AUTO(fd) int fd = process_open_entry(process, "ns/user", O_RDONLY);
    struct stat its, ours;
    return fd >= 0 && fstat(fd, &its) == 0 && stat("/proc/self/ns/user", &ours) == 0 &&
           its.st_ino == ours.st_ino;
}

/* Such a program is no interpreter: the target has replaced itself, and we have yet to hear of it.
 */
static bool runs_set_id_program(struct process *process)
{
    AUTO(fd) int fd = process_open_entry(process, "exe", O_PATH);
    struct stat status;
    return fd < 0 || fstat(fd, &status) != 0 || status.st_mode & (S_ISUID | S_ISGID);
}

/* The numbers on one line of /proc/PID/status, as an stb_ds array. */
static uint32_t *status_numbers(const char *status, const char *key, int base)
{
    const char *found = strstr(status, key), *line = found ? found + strlen(key) : "";
    AUTO(heap) char *words = xformat("%.*s", (int)strcspn(line, "\n"), line);
    uint32_t *numbers = NULL;
    char *rest = NULL;
    for (char *word = strtok_r(words, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest))
        arrput(numbers, (uint32_t)strtoull(word, NULL, base));
    return numbers;
}

static struct identity identity_of(struct process *process)
{
    struct identity anybody = {.uid = NOBODY, .gid = NOBODY};
    AUTO(heap) char *path = xformat("/proc/%d/status", process_live_thread(process));
    AUTO(heap) char *status = read_small_file(path);
    if (!status)
        return anybody;
    /* Real, effective, saved, and that for files. */
    AUTO(array) uint32_t *uids = status_numbers(status, "\nUid:", 10);
    AUTO(array) uint32_t *gids = status_numbers(status, "\nGid:", 10);
    AUTO(array) uint32_t *capabilities = status_numbers(status, "\nCapEff:", 16);
    if (arrlen(uids) != 4 || arrlen(gids) != 4 || !capabilities || runs_set_id_program(process) ||
        process_has_exited(process))
        return anybody;
    return (struct identity){uids[3], gids[3], status_numbers(status, "\nGroups:", 10),
                             shares_user_namespace(process) ? capabilities[0] & READING_CAPABILITIES
                                                            : 0};
}

/* Without root we can only stay who we are, which is right for a target of our own. */
static bool assume(struct identity identity)
{
    if (geteuid() == 0 && setgroups(arrlenu(identity.groups), identity.groups) != 0)
        return false;
    setfsgid(identity.gid);
    setfsuid(identity.uid);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) != 0)
        return false;
    sets[0].effective = identity.capabilities & sets[0].permitted;
    sets[1].effective = 0;
    return syscall(SYS_capset, &header, sets) == 0 && (gid_t)setfsgid((gid_t)-1) == identity.gid &&
           (uid_t)setfsuid((uid_t)-1) == identity.uid;
}

bool source_assume(struct process *process, bool as_anybody)
{
    struct identity identity = {.uid = NOBODY, .gid = NOBODY};
    if (!as_anybody && process_refresh(process))
        identity = identity_of(process);
    bool is_assumed = assume(identity);
    arrfree(identity.groups);
    return is_assumed;
}

int source_open(struct process *process, const char *path, struct stat *status)
{
    AUTO(fd) int place = process ? process_open_path(process, path) : open(path, O_PATH);
    if (place < 0 || fstat(place, status) != 0 || !S_ISREG(status->st_mode))
        return -1;
    AUTO(heap) char *link = xformat("/proc/self/fd/%d", place);
    return open(link, O_RDONLY);
}
