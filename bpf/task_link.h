/* --requests: which task a thread's work is for. */
#pragma once

#include "bpf/hash.h"
#include "bpf/state.h"

/* Call it before read_request(). A task that has no number cannot be told from an earlier one at
 * its address, so its route is always read. */
static inline void set_request_owner(struct scratch *scratch, struct task_ref task)
{
    uint64_t scope = hash_mix(0, scratch->code_scope);
    uint64_t owner = task.address ? hash_mix(hash_mix(scope, task.address), task.serial)
                                  : hash_mix(scope, scratch->now.tid);
    bool is_unique = !task.address || (task.serial && task.serial < SERIAL_IS_HASH);
    scratch->request.owner = hash_mix(owner, is_unique ? 0 : scratch->now.time_ns);
}

/* Puts the task that the thread runs in scratch->request.record, before its request is read. */
int note_running_task(struct scratch *scratch, const struct layout *layout, struct thread_ctx *ctx);

/* Fills in the rest of what that record tells of tasks, once its request has been read. */
int link_request(struct scratch *scratch, const struct runtime *runtime, struct thread_ctx *ctx);

/* The scope that the frames of scratch->request.record.task have shown so far, or 0. */
uint64_t known_scope(struct scratch *scratch);

/* A pool's thread can take the GIL, and begin a job, before the task that gave it has come to await
 * it. Call this after a census, to send a job_record for each such job that has its task by now. */
int link_early_jobs(struct scratch *scratch, const struct runtime *runtime);
