/* Follows the requests that are bound to no thread: those of asyncio's tasks, and of greenlets. It
 * says whose work a thread is doing, and sends the time that each was suspended as `task` events.
 *
 * A request lasts as long as the task that it began in. Another task works for it once that task or
 * one of its helpers waits for it. While no thread works for the request, its tasks that wait for
 * no other share the time, so that its parts add up to its duration. */
#pragma once

#include "capture/requests/request_table.h"
#include "cpython/census.h"

struct request_tasks;

/* Borrows `table`. Nothing is known from before `start_ns`. */
struct request_tasks *request_tasks_new(struct request_table *table, uint64_t start_ns);
void request_tasks_free(struct request_tasks *tasks);

struct request_observation {
    thread_id thread;
    uint64_t time_ns;
    /* From when the thread may have changed requests without being seen; 0 for its last
     * observation. */
    uint64_t unseen_since_ns;
    bool is_new_thread; /* it began after the tracker did, and so in no request */
    bool is_ahead;      /* it is from outside, and earlier ones may still be in the ring */

    /* The rest comes from a census, and is zero without one. */
    process_id process;
    struct task_ref task; /* that it runs, or that waits for its job; no serial from outside */
    /* All changes to the thread's tasks up to now have been reported. For a task that runs an ASGI
     * request, at least the end of each task that had the same scope has. */
    bool are_tasks_current;
    bool may_be_older; /* a task or a request that is new to us need not be new */
};

/* What a census found of `seen.task`. Those of one moment come before the thread's observation. */
struct task_observation {
    struct request_observation seen;
    enum census_finding finding;
    struct task_ref parent;
    stack_id stack; /* these two are for CENSUS_SUSPENDED */
    const struct py_request *read;
};

void request_tasks_see_task(struct request_tasks *tasks, const struct task_observation *found);

/* Returns the request that the thread works for, or NULL. `read` is NULL where the thread has a
 * request of its own. */
struct request *request_tasks_see_thread(struct request_tasks *tasks,
                                         struct request_observation seen,
                                         const struct py_request *read);

/* Whether `task` is known to work for another request than the thread was last found to. */
bool request_tasks_differ(struct request_tasks *tasks, thread_id id, struct task_ref task);

/* Each is about the thread's last observation. `peer` has only that label. */
void request_tasks_see_tick(struct request_tasks *tasks, thread_id id, uint64_t weight_ns);
void request_tasks_see_send(struct request_tasks *tasks, thread_id id, stack_id stack,
                            labels_id peer);

/* Ends the requests of one thread's loop, or of all if `id` is 0, as partial. */
void request_tasks_end(struct request_tasks *tasks, thread_id id, uint64_t time_ns);

/* Sends the waits from before `watermark_ns`. */
void request_tasks_cut(struct request_tasks *tasks, uint64_t watermark_ns);

/* Copies the stacks and labels that `tasks` holds to a new epoch's tables, right after a cut. */
void request_tasks_carry(struct request_tasks *tasks, struct stack_copier *copier);
