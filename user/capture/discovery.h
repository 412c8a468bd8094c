/* Finds the CPython that a process runs. */
#pragma once

#include "cpython/runtime.h"
#include "cpython/tasks.h"
#include "os/process.h"

/* Picks the copy that has threads, where there are several. Finding none is no error: `out->state`
 * is then RUNTIME_ABSENT, unless the process is on its way out. `*path`, unless `path` is NULL,
 * gets the file's name for the caller to free. */
struct error *discover_python(struct process *process, struct python *out, char **path);

/* Whether the process has imported a library with tasks by now. `tasks` has been through
 * py_tasks_init(). It is cheap to ask again, which finds those that have been imported since. */
bool discover_tasks(struct process *process, const struct runtime *runtime, struct py_tasks *tasks);

#define ADVICE_ON_CHILDREN                                                                         \
    " If it starts Python as a child, profile that child, or follow children with -s."

/* The error for a process with no CPython, which ends in that advice. `name` is its process_name().
 */
struct error *error_not_python(int pid, const char *name);

/* The error for a process that ended too soon to tell. */
struct error *error_exited_early(int pid);

/* Whether an error of this kind replaces `known`, which may be NULL, as the reason that no Python
 * was found. A refusal says more than "not Python", and that more than "has exited". Among equals
 * the later wins, as the last program says more than a wrapper before it. */
bool is_better_reason(enum error_kind kind, const struct error *known);

/* Tells the user that a process gets a few seconds to load CPython. */
void await_python(const struct process *process, uint64_t *until_ns);

/* As process_open(), but a launcher (process_delegate()) stands for the program that it runs. */
struct error *open_past_launchers(int pid, struct process **out);
