/* The table of the tasks that a census (census.h) follows. */
#pragma once

#include "bpf/ring.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, uint32_t); /* exec id */
    __type(value, struct census_places);
    __uint(max_entries, 1);
} census_places __weak SEC(".maps");

/* What a new entry is copied from. Linux 6.1 takes that only from a map or the stack. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct loop_tasks));
    __uint(max_entries, 1);
} blank_loop_tasks __weak SEC(".maps");

/* Returns false until user space has described the process. */
static inline bool load_places(struct scratch *scratch)
{
    uint32_t exec_id = scratch->now.exec_id;
    const struct census_places *places = bpf_map_lookup_elem(&census_places, &exec_id);
    if (places)
        scratch->census.places = *places;
    return places;
}

static inline void note_served(struct scratch *scratch, struct loop_tasks *tasks)
{
    uint32_t exec_id = scratch->now.exec_id;
    struct census_places *places = bpf_map_lookup_elem(&census_places, &exec_id);
    tasks->has_served = true;
    if (places)
        places->has_served = true;
}

static inline struct loop_tasks *find_loop_tasks(const struct scratch *scratch)
{
    uint32_t tid = scratch->now.tid;
    return bpf_map_lookup_elem(&loop_tasks, &tid);
}

static inline struct followed_task *followed_at(struct loop_tasks *tasks, uint32_t index)
{
    return &tasks->followed[WRAP(index, MAX_FOLLOWED)];
}

static inline void set_followed_scope(struct followed_task *task, remote_addr scope)
{
    task->has_claimed_scope &= task->scope == scope;
    task->scope = scope;
}

static inline uint32_t *verdict_of(struct loop_tasks *tasks, remote_addr address)
{
    return &tasks->verdicts[WRAP(hash_mix(0, address), VERDICT_SLOTS)];
}

/* The verdict on an address that is in the table. */
static inline uint32_t followed_verdict(remote_addr address)
{
    return (uint32_t)(address >> 3);
}

static inline void queue_task(struct census_scratch *census, struct queued_task task)
{
    if (census->queued < CENSUS_QUEUE)
        census->queue[WRAP(census->queued++, CENSUS_QUEUE)] = task;
    else
        census->is_whole = false;
}

/* Returns the index of the entry for `address`, vacant or not, or -1. */
int find_followed(struct loop_tasks *tasks, uint64_t address);

/* Returns -1 for an address that has no entry, or a vacant one. */
static inline int find_occupied(struct loop_tasks *tasks, remote_addr address)
{
    int index = address ? find_followed(tasks, address) : -1;
    return index < 0 || followed_at(tasks, index)->is_vacant ? -1 : index;
}

/* Returns the index of a new, vacant entry. It may evict another. */
int add_followed(struct scratch *scratch, struct loop_tasks *tasks, uint64_t address);

/* Tells user space of `finding`, an enum census_finding, and leaves the entry vacant. */
int end_followed(struct scratch *scratch, struct loop_tasks *tasks, uint32_t index, int finding);

/* Has the next census walk the children of task `key`, or the greenlet that has frame `key`. */
int touch_followed(struct loop_tasks *tasks, uint64_t key);
