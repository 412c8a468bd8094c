/* Each file is read by a child, which can give up rights for good and be left to a time limit. */
#include "os/posix/source.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/containers.h"
#include "base/text.h"
#include "os/posix/invoker.h"

enum {
    MAX_SOURCE_BYTES = 4 << 20,
    TIME_LIMIT_S = 2,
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

/* The files of /proc, which would describe us, have no size. */
static enum outcome copy_file(struct process *process, const char *path, FILE *to)
{
    struct stat status = {0};
    int fd = source_open(process, path, &status);
    if (!status.st_mode)
        return errno == EACCES ? DENIED : MISSING;
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return IRREGULAR;
    if (status.st_size > MAX_SOURCE_BYTES)
        return TOO_LARGE;
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file)
        return DENIED;
    AUTO(heap) char *bytes = xalloc((size_t)status.st_size);
    size_t count = fread(bytes, 1, (size_t)status.st_size, file);
    fclose(file);
    if (memchr(bytes, '\0', count))
        return IRREGULAR;
    return count && fwrite(bytes, 1, count, to) == count && fflush(to) == 0 ? READ : FAILED;
}

/* With no `process`, it acts as the invoker. */
static enum outcome run_child(struct process *process, bool as_anybody, const char *path,
                              int pipe_fd)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGALRM, SIG_DFL);
    alarm(TIME_LIMIT_S);
    struct invoker invoker;
    if (process ? !source_assume(process, as_anybody)
                : invoker_find(&invoker) && !invoker_become(invoker))
        return NO_IDENTITY;
    FILE *to = fdopen(pipe_fd, "w");
    return to ? copy_file(process, path, to) : FAILED;
}

static char *read_in_child(struct process *process, bool as_anybody, const char *path,
                           const char **problem)
{
    *problem = problems[FAILED];
    int ends[2];
    if (pipe(ends) != 0)
        return NULL;
    pid_t child = fork();
    if (child == 0)
        _exit(run_child(process, as_anybody, path, ends[1]));
    close(ends[1]);
    AUTO(array) char *bytes = NULL;
    char piece[BUFSIZ];
    for (ssize_t got; (got = read(ends[0], piece, sizeof(piece))) > 0 || (got && errno == EINTR);)
        if (got > 0)
            memcpy(arraddnptr(bytes, (size_t)got), piece, (size_t)got);
    close(ends[0]);

    int status = 0;
    while (child >= 0 && waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return NULL;
    if (child < 0 || !WIFEXITED(status))
        return NULL;
    if (WEXITSTATUS(status) == READ)
        return text_from_bytes(bytes, arrlenu(bytes));
    *problem = problems[MIN(WEXITSTATUS(status), FAILED)];
    return NULL;
}

char *source_read_as_process(struct process *process, bool as_anybody, const char *path,
                             const char **problem)
{
    return read_in_child(process, as_anybody, path, problem);
}

char *source_read_as_invoker(const char *path, const char **problem)
{
    return read_in_child(NULL, false, path, problem);
}
