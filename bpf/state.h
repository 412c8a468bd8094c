/* What the BPF programs keep for each thread and each CPU. */
#pragma once

#include "bpf/prelude.h"

#include "bpf/abi.h"
#include "bpf/arch.h"
#include "bpf/census_state.h"
#include "bpf/peer_state.h"
#include "bpf/token_bucket.h"
#include "cpython/exception.h"
#include "cpython/gil.h"
#include "cpython/traceback.h"

/* In place of an enum loss_reason. */
enum {
    STACK_TAKEN = -1,
};

/* The ticks of a thread since it last went on-CPU. */
struct tick_account {
    uint64_t switches; /* its context switches, plus one */
    uint64_t start_cpu_ns;
    uint64_t last_due_ns[2]; /* of each timer */
    uint64_t accounted;
    uint64_t in_gaps; /* due times that passed with no tick, and have not been counted */
};

/* Kept for each thread of a target: see find_thread_ctx(). */
struct thread_ctx {
    uint32_t exec_id; /* the other members are about this exec generation */
    bool announced;
    bool announced_ident;
    bool exited;
    bool lost_switch;
    bool is_send_seen;      /* from on_send() until its backup has run */
    bool awaits_lock;       /* while it is off-CPU, on a futex that may be a lock's */
    remote_addr state;      /* the thread state that it was last found in */
    remote_addr dead_state; /* one with its ident, of a thread that did not live through a fork */
    remote_addr main_interp;
    uint64_t search_failed_ns;
    uint32_t pid; /* `pid` and `tid` are set once its switches are being followed */
    uint32_t tid;
    uint64_t woken_ns;
    uint64_t awake_since_ns; /* the end of its last sleep without the GIL; 0 during one */
    remote_addr awaited_gil; /* while it is off-CPU, waiting for this GIL */
    struct tick_account account;
    struct {
        uint64_t resumed_ns;
        uint64_t last_wakeup_ns;
        uint64_t last_wakeup_count;
    } callbacks; /* with EXTRA(async_aware) */
    struct {
        uint64_t unseen_since_ns; /* as in struct request_record */
        bool was_empty;
        /* SAMPLE_SAME_REQUEST while its last request_record is known to hold; else 0. Only a send
         * can end a WSGI request. A task's step or a job lasts while `callback` is the count. */
        uint32_t lasting_flag;
        uint64_t callback;
        uint64_t send_key; /* of its last send, if the like of that would show nothing new */
    } request;             /* with EXTRA(requests), as are the next two */
    struct {
        uint64_t site; /* 0 unless it was walked, and the thread has not held the GIL since */
        uint64_t cpu_ns;
        uint64_t stack;
        uint64_t flags;
    } last_wait;
    struct thread_census census;

    uint64_t start_ns; /* tells it from an earlier thread with its tid; survives an exec */
};

/* An entry of the code cache, which is two-way set associative, with the newer entry first. */
struct code_slot {
    uint64_t key; /* its address, and the stamp under which the address identifies it */
    uint64_t id;
    /* Its marks (cpython/rules.h) lie above SLOT_MARKS_SHIFT, which keeps the fast walk away. */
    uint32_t start_bytes;
    uint32_t size_bytes;
};

enum {
    SLOT_MARKS_SHIFT = 16,
};

/* An entry of the off-CPU stack cache: the last stack walked at one place where a thread waits. */
struct wait_site {
    uint64_t key;
    uint64_t walked_ns;
    uint64_t stack;
    uint32_t flags;
    uint32_t state; /* SITE_HAS_REQUEST, or 0 */
};

/* An entry of the unwind cache: the rule for one address. */
struct unwind_slot {
    remote_addr address;
    uint32_t map_serial;
    uint32_t module;
    uint32_t offset;
    struct unwind_rule rule;
};

enum {
    UNWIND_SLOTS = 1024,
    CODE_SLOTS = 2048,
    WAIT_SITES = 256,
    LOCK_SITES = 64,
    HASHED_BYTES = 256,
};

/* A state of the current thread in an interpreter that has called into another. */
struct caller {
    remote_addr state;    /* 0 once it has been walked */
    remote_addr position; /* as from walk_seek_position() */
};

/* One CPU's scratch space. Loops keep their state here, where the verifier does not follow it. */
struct scratch {
    /* Set by enter_target() */
    struct record now;
    uint64_t code_scope; /* the exec id and the interpreter generation; scopes code ids */

    /* Set by find_thread() */
    struct py_thread thread;
    uint32_t interp_id;

    /* Set by take_stack(), with stack.id */
    bool in_gc;
    bool truncated;
    struct {
        struct py_frame frame;
        uint32_t offset_bytes;
        struct instruction_record record;
    } top; /* with EXTRA(opcodes) */

    struct {
        remote_addr interp;
        remote_addr state;
        uint32_t left_in_interp;
        uint32_t limit;
        bool is_unsettled; /* a state that it passed may yet be claimed by this thread */
        bool may_meet_dead;
        remote_addr
            claimed; /* the last state of this interpreter that was claimed with our ident */
        remote_addr dead_state; /* as in struct thread_ctx */
        struct py_thread candidate;
        struct thread_buffer buffer;
    } search;

    struct {
        uint32_t count;
        uint32_t placed; /* how many have their position */
        struct caller of[WALK_MAX_CALLERS];
    } callers; /* set by find_callers() */

    struct {
        int outcome;
        uint32_t depth;
        uint32_t calls; /* the Python frames within `depth` */
        uint32_t entries_left;
        uint32_t interp_id;   /* of the state that is being walked */
        uint32_t calls_above; /* in the states already walked */
        bool counters_hold;
        remote_addr cframe;
        remote_addr gc_frame;
        uint64_t stamp;
        uint64_t serial; /* a new value invalidates the code cache */
        bool has_filled_slots;
        uint64_t salt;
        remote_addr hashed_filename;
        uint64_t filename_hash;
        struct code_buffer code;
        union {
            struct object_prefix prefix;
            uint64_t words[2 * HASHED_BYTES / 8];
        } object;
    } builder;

    struct {
        bool is_taken; /* the stack has been begun, and the next take_stack() goes on with it */
        bool is_whole;
        uint32_t low;
        uint32_t high;
        uint64_t key;
        remote_addr top;
        struct registers registers;
        struct code_map map;
        uint32_t exec_id; /* the owner of `map` */
        uint32_t kernel_depth;
        uint64_t kernel[KERNEL_MAX_FRAMES];
        struct word_window stack;
    } native;

    struct {
        struct task_search search;
        struct callback_record record;
    } callback;

    struct {
        struct names_reader names;
        uint32_t marks;
        uint64_t owner; /* a hash of the task or the thread whose frames are read; 0 for neither */
        struct request_reader reader;
        struct request_record record;
    } request;

    struct census_scratch census;
    struct peer_scratch peer;
    struct exception_search exception;

    /* A chain of calls has only 512 bytes of stack, so records are built here. */
    union {
        struct sample_record sample;
        struct memory_record memory;
        struct switch_out_record switch_out;
        struct release_record release;
        struct send_record send;
        struct write_record write;
        struct last_stack_record last_stack;
        struct exception_record exception;
    } out;
    struct gc_counts gc_counts;

    struct {
        struct dict_search search;
        struct traceback_entry entry;
        uint64_t left; /* entries */
        struct code_slot slot;
    } uncaught;

    struct {
        struct token_bucket bucket;
        remote_addr eval_loop;
    } crash;

    struct token_bucket tick_bucket;

    struct {
        struct token_bucket bucket;
        struct token_bucket new_sleeps;
        uint64_t top_frame[FRAME_PREFIX_BYTES / 8];
        struct gil_buffer gil;
        uint64_t lock_wakeup_ns[LOCK_SITES]; /* by the waiter's stack */
    } sched;

    struct walk walk;
    struct code_slot code_cache[CODE_SLOTS];
    struct wait_site wait_site_cache[WAIT_SITES];
    struct unwind_slot unwind_cache[UNWIND_SLOTS];
    struct code_record code;
    struct stack_record stack;
};
