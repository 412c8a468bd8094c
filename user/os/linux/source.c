/* Each file is read by a child, which can give up rights for good and be left to a time limit. */
#include "os/source.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/containers.h"
#include "base/text.h"
#include "os/linux/proc.h"
#include "os/posix/invoker.h"

enum {
    MAX_SOURCE_BYTES = 4 << 20,
    TIME_LIMIT_S = 2,
    NOBODY = 65534,
    READING_CAPABILITIES = 1 << CAP_DAC_OVERRIDE | 1 << CAP_DAC_READ_SEARCH,
};

/* The child's exit status. */
enum outcome {
    READ,
    MISSING,
    DENIED,
    IRREGULAR,
    TOO_LARGE,
    NO_IDENTITY,
    FAILED,
};

static const char *const problems[] = {
    [MISSING] = "there is no such file",
    [DENIED] = "permission was denied",
    [IRREGULAR] = "it is not a regular file with text in it",
    [TOO_LARGE] = "it is larger than 4 MiB",
    [NO_IDENTITY] = "the profiler may not act as the target's user",
    [FAILED] = "reading it failed or took too long",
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

/* `place` is an O_PATH descriptor. The files of /proc, which would describe us, have no size. */
static enum outcome copy_file(int place, FILE *to)
{
    struct stat status;
    if (place < 0 || fstat(place, &status) != 0)
        return errno == EACCES ? DENIED : MISSING;
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return IRREGULAR;
    if (status.st_size > MAX_SOURCE_BYTES)
        return TOO_LARGE;
    AUTO(heap) char *link = xformat("/proc/self/fd/%d", place);
    AUTO(stream) FILE *file = fopen(link, "re");
    if (!file)
        return DENIED;
    AUTO(heap) char *bytes = xalloc((size_t)status.st_size);
    size_t count = fread(bytes, 1, (size_t)status.st_size, file);
    if (memchr(bytes, '\0', count))
        return IRREGULAR;
    return count && fwrite(bytes, 1, count, to) == count && fflush(to) == 0 ? READ : FAILED;
}

/* With no `process`, it acts as the invoker. */
static enum outcome run_child(struct process *process, struct identity identity, const char *path,
                              int pipe_fd)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGALRM, SIG_DFL);
    alarm(TIME_LIMIT_S);
    struct invoker invoker;
    if (process ? !assume(identity) : invoker_find(&invoker) && !invoker_become(invoker))
        return NO_IDENTITY;
    AUTO(stream) FILE *to = fdopen(pipe_fd, "w");
    AUTO(fd) int place = process ? process_open_path(process, path) : open(path, O_PATH);
    return to ? copy_file(place, to) : FAILED;
}

static char *read_in_child(struct process *process, struct identity identity, const char *path,
                           const char **problem)
{
    *problem = problems[FAILED];
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    pid_t child = fork();
    if (child == 0)
        _exit(run_child(process, identity, path, ends[1]));
    close(ends[1]);
    AUTO(fd) int from = ends[0];
    AUTO(array) char *bytes = NULL;
    char piece[BUFSIZ];
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(from, piece, sizeof(piece)))) > 0;)
        memcpy(arraddnptr(bytes, (size_t)got), piece, (size_t)got);

    int status = 0;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || !WIFEXITED(status))
        return NULL;
    if (WEXITSTATUS(status) == READ)
        return text_from_bytes(bytes, arrlenu(bytes));
    *problem = problems[MIN(WEXITSTATUS(status), FAILED)];
    return NULL;
}

char *source_read_as_process(struct process *process, bool as_anybody, const char *path,
                             const char **problem)
{
    struct identity identity = {.uid = NOBODY, .gid = NOBODY};
    if (!as_anybody && process_refresh(process))
        identity = identity_of(process);
    char *text = read_in_child(process, identity, path, problem);
    arrfree(identity.groups);
    return text;
}

char *source_read_as_invoker(const char *path, const char **problem)
{
    return read_in_child(NULL, (struct identity){0}, path, problem);
}
