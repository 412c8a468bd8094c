#include "os/linux/path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "os/linux/invoker.h"

enum {
    MAX_LINKS = 40, /* the kernel's own limit */
};

struct walk {
    struct path_entry *entry;
    char *rest; /* what is left of the path */
    int links;
    bool arrived;
};

static struct error *failure(int code)
{
    return error_new(ERROR_FAILED, "%s", strerror(code));
}

bool path_trusts(uid_t owner)
{
    struct invoker invoker;
    return owner == 0 || owner == geteuid() || (invoker_find(&invoker) && owner == invoker.uid);
}

static struct error *enter(struct path_entry *entry, const char *name, int flags)
{
    int directory = openat(entry->directory, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);
    if (directory < 0)
        return failure(errno);
    if (entry->directory >= 0)
        close(entry->directory);
    entry->directory = directory;
    return NULL;
}

/* `link` is the link itself, held open so that the one whose owner we check is the one we read. */
static struct error *follow(struct walk *walk, int link)
{
    struct path_entry *entry = walk->entry;
    if (geteuid() == 0 && !path_trusts(entry->status.st_uid))
        return error_new(ERROR_FAILED,
                         "%s is a link that belongs to another user (uid %u), and root does not "
                         "follow those. Give the path that it leads to",
                         entry->name, entry->status.st_uid);
    if (++walk->links > MAX_LINKS)
        return failure(ELOOP);

    struct statfs filesystem;
    if (fstatfs(link, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC)
        return walk->arrived ? NULL : enter(entry, entry->name, 0);

    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof(target));
    if (length < 0)
        return failure(errno);
    AUTO(heap) char *old_rest = walk->rest;
    walk->rest = xformat("%.*s%s", (int)length, target, old_rest);
    walk->arrived = false;
    return target[0] == '/' ? enter(entry, "/", 0) : NULL;
}

static struct error *take_component(struct walk *walk)
{
    const char *start = walk->rest + strspn(walk->rest, "/");
    size_t length = strcspn(start, "/");
    if (length == 0)
        return failure(EISDIR);
    if (length > NAME_MAX)
        return failure(ENAMETOOLONG);
    memcpy(walk->entry->name, start, length);
    walk->entry->name[length] = '\0';
    memmove(walk->rest, start + length, strlen(start + length) + 1);
    walk->arrived = walk->rest[0] == '\0';
    return NULL;
}

static struct error *step(struct walk *walk)
{
    TRY(take_component(walk));
    struct path_entry *entry = walk->entry;
    int opened = openat(entry->directory, entry->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    entry->exists = opened >= 0;
    if (opened < 0 && errno != ENOENT)
        return failure(errno);
    if (opened < 0)
        return walk->arrived ? NULL
                             : error_new(ERROR_FAILED, "there is no directory %s. Create it first",
                                         entry->name);

    struct error *error = NULL;
    if (fstat(opened, &entry->status) != 0)
        error = failure(errno);
    else if (S_ISLNK(entry->status.st_mode))
        error = follow(walk, opened);
    else if (!walk->arrived)
        error = enter(entry, entry->name, O_NOFOLLOW);
    close(opened);
    return error;
}

struct error *path_entry_find(const char *path, struct path_entry *out)
{
    *out = (struct path_entry){.directory = AT_FDCWD};
    struct walk walk = {.entry = out, .rest = xstrdup(path)};
    struct error *error = enter(out, path[0] == '/' ? "/" : ".", 0);
    while (!error && !walk.arrived)
        error = step(&walk);
    free(walk.rest);
    return error;
}
