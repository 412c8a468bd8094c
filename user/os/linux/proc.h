/* What Linux-only code may know of a process beyond os/process.h. */
#pragma once

#include <stdio.h>
#include <unistd.h>

#include "os/process.h"

/* AUTO(fd) and AUTO(stream) close what they hold. */
static inline void fd_cleanup(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline void stream_cleanup(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

/* Becomes readable when the process has exited. The process owns it. */
int process_exit_fd(const struct process *process);

/* Picks a live thread to look through, since a process whose main thread has ended shows no memory,
 * and notes its root and working directories. Returns false if no thread has any memory. */
bool process_refresh(struct process *process);

/* Opens `name` in that thread's /proc directory. Returns -1 and sets errno on failure. */
int process_open_entry(struct process *process, const char *name, int flags);

/* Opens `path` with O_PATH as the process would see it, never leaving its root. */
int process_open_path(struct process *process, const char *path);

/* The message for an access to `process` that failed with `code`, an errno. */
struct error *process_access_error(const struct process *process, int code);

/* What a thread calls itself, in its own PID namespace. */
int thread_own_id(const struct process *process, int tid);

/* The first line of a small file, or NULL. The caller frees it. */
char *read_first_line(const char *path);

/* The number, written in `base`, after "key:" in /proc/PID/status; -1 if there is none. */
long long proc_status_number(int pid, const char *key, int base);
