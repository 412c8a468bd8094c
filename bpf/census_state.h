/* What the census of tasks (census.h) keeps. */
#pragma once

#include "bpf/prelude.h"

#include "bpf/abi.h"
#include "bpf/token_bucket.h"
#include "cpython/parked.h"

enum {
    MAX_FOLLOWED = 512,
    VERDICT_SLOTS = 2048,
    CENSUS_QUEUE = 256,
    KIND_SLOTS = 128,
    MAX_AWAITS = 256,
    AWAITER_OBJECTS = 64,
    SET_ENTRIES_PER_READ = 128,
};

/* A task or a greenlet that works for a request, or the address of one that did. */
struct followed_task {
    struct task_ref ref;
    remote_addr parent;
    remote_addr greenlet_frame; /* as in struct py_request */
    remote_addr scope;          /* of the ASGI request that its frames have shown, or 0 */
    uint32_t position;          /* as in struct task_view; 0 to have it walked again */
    bool is_vacant;
    bool has_claimed_scope; /* user space has heard of the end of each earlier task that had it */
    uint64_t moved_ns;
    uint64_t walked_ns;
};

/* One for each thread that runs an event loop. */
struct loop_tasks {
    uint32_t count;
    uint32_t next_victim;
    remote_addr loop; /* 0 until the thread has been seen to run a task */
    bool has_listed;
    bool is_crowded; /* it has too many tasks to list */
    bool has_served;
    struct token_bucket bucket;
    struct followed_task followed[MAX_FOLLOWED];
    /* A cache, by address, of the tasks that a listing can pass over. */
    uint32_t verdicts[VERDICT_SLOTS];
};

/* Part of struct thread_ctx. */
struct thread_census {
    uint64_t callback_count;  /* at the last census */
    uint64_t unseen_since_ns; /* as in struct task_record; 0 while nothing can change */
    remote_addr greenlets;    /* the set in which its server keeps them */
    struct task_ref running;
    bool has_tasks;  /* an entry in the map of struct loop_tasks */
    bool is_current; /* user space has been told of all that has changed */
    bool is_under_way;
};

/* A first look at a task or a greenlet. */
struct task_view {
    struct task_ref ref;
    bool is_greenlet;
    uint32_t position; /* a hash that changes as it moves on, though not always; never 0 */
    uint32_t verdict;  /* a hash that changes when a task may have come to work for a request */
    remote_addr loop;
    remote_addr context;
    remote_addr start; /* a task's coroutine; a greenlet's top frame, or 0 while it runs */
};

/* What take_stack() is to walk. A census calls it for every task, since a branch in that loop would
 * multiply the verifier's paths. */
enum walk_subject {
    SUBJECT_THREAD,
    SUBJECT_PARKED,
    SUBJECT_NONE,
};

/* Part of struct scratch. */
struct census_scratch {
    struct census_places places;
    struct task_view view;
    bool has_spare_time;
    bool is_whole;
    uint64_t since_ns;
    uint32_t index;
    uint32_t streak;
    remote_addr node;
    uint32_t queued;
    struct queued_task {
        remote_addr address;
        remote_addr parent; /* once that has had its turn */
        uint64_t climbed;   /* how many generations it lies above a task that was listed */
    } queue[CENSUS_QUEUE];

    struct {
        uint8_t subject; /* an enum walk_subject */
        bool is_whole;
        uint32_t count;
        remote_addr next;
        remote_addr frames[MAX_AWAITS]; /* each the top of a chain, outermost first */
    } parked;

    struct {
        uint32_t count;
        remote_addr found;
        remote_addr group;
        remote_addr objects[AWAITER_OBJECTS];
        remote_addr items[8];
    } awaiter;

    struct {
        uint64_t key;
        uint64_t kind;
    } kinds[KIND_SLOTS];
    union short_name name;
    struct greenlet_state greenlet;
    uint64_t words[32];
    struct {
        remote_addr key;
        uint64_t hash;
    } set_entries[SET_ENTRIES_PER_READ];
    struct task_record record;
    struct job_record job;
};
