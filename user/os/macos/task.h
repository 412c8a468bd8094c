/* The Mach task behind a process. An exec replaces it, and the port of the old one dies. */
#pragma once

#include <mach/mach.h>

#include "os/threads.h"

struct task {
    struct memory memory; /* first, so that a pointer to it is one to the task */
    int pid;
    task_t port; /* MACH_PORT_NULL while we have none */
    struct task_thread {
        int key; /* tid */
        thread_act_t port;
    } * threads; /* stb_ds hash map, as of task_list_threads() */
};

/* Has no port until task_attach(). */
struct task *task_new(int pid);
void task_free(struct task *task);

/* Gets the port of the program that the process runs now, unless we have it. */
bool task_attach(struct task *task);

/* Whether the port still leads to a running program. */
bool task_port_is_live(task_t port);

/* Brings `threads` up to date. */
void task_list_threads(struct task *task);

/* The thread's own storage, which is part of its pthread_t; 0 if it has ended. */
remote_addr task_thread_storage(const struct task_thread *thread);

enum protection {
    PROTECTION_UNKNOWN,
    PROTECTION_NOT_ROOT,
    PROTECTION_SIP,
    PROTECTION_HARDENED_RUNTIME,
};

/* Why task_attach() failed. Of several causes it gives one that root would meet too. */
enum protection protection_of(int pid);

struct error *protection_error(enum protection protection, int pid, const char *name);
