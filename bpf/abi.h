/* What the BPF programs and user space share: settings, map values, and the records of the ring.
 *
 * The ring carries definitions and observations. A code object or a stack is defined once, under a
 * 64-bit hash, before any record that names it. Process and thread ids are those of the profiler's
 * PID namespace. */
#pragma once

#include "cpython/callback.h"
#include "cpython/census.h"
#include "cpython/code.h"
#include "cpython/gc.h"
#include "cpython/instruction.h"
#include "cpython/request.h"
#include "cpython/walk.h"
#include "native/unwind.h"
#include "os/peer.h"
#include "stream/loss.h"

/* Settings that most runs leave off, which the programs read through EXTRA() (maps.h). User space
 * loads the build without extras only if every byte here is 0. */
struct extras {
    uint32_t exception_only;
    uint32_t opcodes;
    uint32_t async_aware;
    uint32_t requests;
    uint32_t native;
    uint32_t kernel;
    uint32_t multi_process; /* processes can become targets by themselves */
    uint32_t whole_host;    /* every process becomes a target, not only the children of targets */
};

/* Fixed before the programs are loaded, so that the verifier removes what is not used. */
struct settings {
    uint32_t pid_namespace; /* its inode; 0 for the kernel's first */
    uint32_t ring_bytes;
    uint32_t sent_code_slots; /* a power of 2 */
    uint32_t gil_only;
    uint32_t with_memory; /* beside ticks */
    uint32_t wall;
    uint32_t deaths;
    uint32_t watches_words;
    uint32_t thread_ctxs_in_table;
    uint32_t first_memory_scratch; /* indices in `scratches` */
    uint32_t first_send_scratch;
    uint32_t first_send_backup_scratch;
    uint32_t follows_faults;     /* by on_page_fault(), in place of on_mmap_unlock() */
    uint32_t kernel_stack_bytes; /* up to the end of a task's user registers; with COMPAT */
    int64_t clock_offset_ns;     /* of our time namespace */
    struct extras extras;
};

enum {
    LOST_SLOTS = 512,
    WATCHED_EXEC_IDS = 4096,
    WATCHPOINTS = 2,
    DEATHS_IN_BATCH = 128, /* user space is told of each batch */
};

/* How many code objects have died at a breakpoint (capture/bpf/code_watch.h). */
struct code_deaths {
    uint32_t exec_id; /* the exec generation whose every death is being counted, or 0 */
    uint32_t count;
};

/* Mapped into user space, which reads and writes it while the programs run. */
struct controls {
    uint64_t salt; /* goes into every hash: a new one has everything defined afresh */
    uint64_t period_ns;
    uint64_t thread_timers_ns; /* since when threads' own timers make the ticks; else 0 */
    uint64_t thread_exits;     /* of the targets' threads */
    uint64_t losses[LOSS_COUNT];
    uint32_t last_exec_id;  /* both sides take new exec ids from here, atomically */
    uint32_t targets_full;  /* set by the kernel when a child did not fit the map */
    uint32_t watch_serial;  /* rises when a GC watch is taken off, perhaps during a collection */
    uint32_t lost_switches; /* set by the kernel when a switch did not fit the ring */
    uint32_t has_stopped;   /* set by user space: no process is admitted any more */
    uint64_t watched_words[WATCHPOINTS]; /* the addresses of the latest watchpoints */
    uint64_t last_lost_ns[LOST_SLOTS];   /* of the latest lost switch, by tid modulo the size */
    struct code_deaths code_deaths[WATCHED_EXEC_IDS]; /* by exec id modulo the size */
};

struct gc_counts {
    uint32_t of[GC_GENERATIONS];
};

/* What the scheduler has counted for a thread. */
struct thread_clocks {
    uint64_t time_ns;
    uint64_t cpu_ns;         /* lags by up to a jiffy while the thread runs */
    uint64_t delay_ns;       /* spent waiting for a CPU; exact, where the kernel counts it */
    uint64_t other_switches; /* switches whose off-CPU time is not in `delay_ns` */
};

/* What the breakpoint saw as the last collection began. */
struct collection {
    uint32_t collector; /* a tid; 0 once it has ended */
    uint32_t finisher;  /* the collector's tid, while the "stop" callbacks keep the flag up */
    uint32_t watch_serial;
    uint64_t flag;
    uint64_t frame;
    uint64_t stack;
    struct thread_clocks start;
};

/* A process that is being profiled, by pid. Only the kernel changes it once it is in the map.
 *
 * An exec generation is a process from one exec, fork or change of cgroup to the next, and an exec
 * id numbers it. What user space has found out is a `struct runtime` in another map, by exec id, so
 * that nothing found for one generation can be applied to the next. */
struct target {
    uint32_t exec_id; /* 0 before a launched command's first exec */
    bool announced;   /* user space knows of this exec id, and of its runtime if it has one */
    uint32_t interp_generation; /* rises when an interpreter is torn down, whose counters then start
                                   again */
    bool learned;               /* its interpreter is among those known by file */
    bool replacing;             /* an exec has taken its memory, and on_exec() has yet to run */
    uint64_t since_ns;
    uint64_t cgroups;      /* cgroup_key() */
    int64_t unfound_ticks; /* on a whole host they are losses only if it turns out to be Python */
    uint64_t switches;     /* of its threads, as their ticks have found */
    uint64_t reported_ns;
    uint64_t report_gap_ns;
    struct collection gc;
    uint64_t code_pages; /* how much was mapped executable when a probe was last requested */
};

enum record_type {
    RECORD_CODE,
    RECORD_STACK,
    RECORD_THREAD,
    RECORD_SAMPLE,
    RECORD_INSTRUCTION,
    RECORD_CALLBACK,
    RECORD_LAST_CALLBACK, /* sent at a thread's exit, with the time that it last resumed in a
                             callback */
    RECORD_REQUEST,
    RECORD_TASK,
    RECORD_JOB,
    RECORD_MEMORY,
    RECORD_PROCESS,
    RECORD_THREAD_EXIT,
    RECORD_PROCESS_EXIT,
    RECORD_GC,
    RECORD_CODE_DEATHS,
    RECORD_SWITCH_OUT,
    RECORD_SWITCH_IN,
    RECORD_RELEASE,
    RECORD_PEER,
    RECORD_SEND,
    RECORD_WRITE,
    RECORD_SIGNAL,
    RECORD_C_STACK,
    RECORD_LAST_STACK,
    RECORD_EXCEPTION,
};

struct record {
    uint32_t type;
    uint32_t exec_id;
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
};

/* Precedes all other records of an exec generation, and has the time that it began. It is sent
 * again when the kernel has found the runtime by itself, and when there is new code to probe. It
 * holds what /proc would, in case the process is gone by then. */
struct process_record {
    struct record head;
    uint64_t sent_ns;
    uint32_t ppid;
    uint32_t ns_pid; /* 0 if it is in our PID namespace */
    uint64_t cgroups;
    struct runtime runtime; /* text_end is 0 if there is none */
    uint64_t command_bytes;
    char command[1024];
};

/* A longer part of a code object is left for user space to read. */
enum {
    CODE_NAME_BYTES = 1024,
    CODE_FILENAME_BYTES = 3072,
    CODE_LINE_TABLE_BYTES = 16384,
};

struct code_record {
    struct record head;
    uint64_t id;
    struct code_header header;
    struct {
        uint32_t size_bytes;
        uint32_t width; /* 0 if the part is missing */
    } parts[3];         /* name, file name and line table, which follow each other in `data` */
    uint8_t data[CODE_NAME_BYTES + CODE_FILENAME_BYTES + CODE_LINE_TABLE_BYTES];
};

/* In place of a code id. */
enum {
    CODE_IS_GC = 1,
    CODE_IS_TRUNCATION,
    CODE_IS_SUBINTERPRETER, /* `offset_bytes` is its id */
    CODE_IS_END_OF_C, /* C frames come before it; `offset_bytes` says whether they reach the root */
    CODE_IS_ENTRY,    /* as in struct python_item, with the position in `offset_bytes` */
};

/* Marks a raw_frame whose `code` is an address in the kernel. Kernel frames come first. */
#define OFFSET_IS_KERNEL (OFFSET_NOT_STARTED - 1)

enum {
    KERNEL_MAX_FRAMES = 64,
    /* Each C frame can have an entry, and there are a few markers. */
    STACK_CAPACITY = KERNEL_MAX_FRAMES + 2 * UNWIND_MAX_FRAMES + WALK_MAX_FRAMES + 4,
};

/* The `code` of a C frame, whose `offset_bytes` is into its module. `end` is as in struct c_frame.
 */
static inline uint64_t native_code(uint32_t module, uint32_t end)
{
    return (uint64_t)end << 32 | module << 8;
}

static inline uint32_t native_module(uint64_t code)
{
    return (uint32_t)code >> 8;
}

static inline uint32_t native_end(uint64_t code)
{
    return (uint32_t)(code >> 32);
}

/* Which entries of the code_ranges map belong to an exec generation. */
struct code_map {
    uint32_t first_range;
    uint32_t range_count;
    uint32_t serial; /* never 0, and never used again */
};

struct raw_frame {
    uint64_t code;
    uint32_t offset_bytes;
} __attribute__((packed, aligned(4)));

struct stack_record {
    struct record head;
    uint64_t id;
    struct raw_frame frames[STACK_CAPACITY]; /* top first, to the record's end */
};

static inline size_t stack_record_depth(size_t size_bytes)
{
    return (size_bytes - __builtin_offsetof(struct stack_record, frames)) /
           sizeof(struct raw_frame);
}

struct thread_record {
    struct record head;
    uint64_t ident; /* as in struct py_thread; 0 while it has been seen only in C */
};

enum sample_flag {
    SAMPLE_GIL = 1 << 0,
    SAMPLE_GC = 1 << 1,
    SAMPLE_GC_UNWATCHED = 1 << 2, /* a collection is on, and no gc_record will tell of it */
    SAMPLE_GC_UNSURE = 1 << 3,    /* and this thread may be the one that runs it */
    SAMPLE_TRUNCATED = 1 << 4,
    SAMPLE_IN_KERNEL = 1 << 5,
    SAMPLE_IN_INTERPRETER = 1 << 6,
    SAMPLE_STACK_INFERRED = 1 << 7,
    SAMPLE_PREEMPTED = 1 << 8,
    SAMPLE_AWAITS_GIL = 1 << 9,
    SAMPLE_AWAITS_DISK = 1 << 10,
    SAMPLE_AFTER_LOSS = 1 << 11,     /* this thread's previous switch did not fit the ring */
    SAMPLE_SAME_REQUEST = 1 << 12,   /* as in the thread's last request_record */
    SAMPLE_AWAITS_PTHREAD = 1 << 13, /* its lock is a pthread mutex */
    SAMPLE_RELEASES_LOCK = 1 << 14,
};

/* In place of a stack id. 0 is the stack of a thread that runs no Python code. */
enum {
    STACK_UNKNOWN = 1,
};

/* Where a thread is. */
struct position {
    uint64_t stack;
    uint32_t flags;
    uint32_t collection; /* with SAMPLE_GC_UNWATCHED: tells one collection from the next */
};

struct sample_record {
    struct record head;
    struct position at;
    uint64_t duration_ns;
};

struct memory_record {
    struct record head;
    struct position at;
    int64_t pages;
};

/* Comes before the sample that has the same thread and time. */
struct instruction_record {
    struct record head;
    struct instruction_window window;
};

/* Comes before the sample or switch that has the same thread and time. It ends with the task's
 * name. */
struct callback_record {
    struct record head;
    uint64_t stack;      /* as in struct position */
    uint64_t resumed_ns; /* when the thread first got a CPU since its last such record, or 0 */
    uint64_t is_leaving;
    struct py_callback callback;
};

/* Comes before the sample or switch that has the same thread and time. Of several in a row that
 * would be empty, only the first is sent. */
struct request_record {
    struct record head;
    uint64_t unseen_since_ns; /* from when the thread has run since it was last read, or 0 */
    uint64_t thread_start_ns;
    struct task_ref task; /* these three are as in struct request_observation */
    bool are_tasks_current;
    bool may_be_older;
    struct py_request request;
};

/* What a census found of one task. It comes before the thread's request_record of that time. It
 * ends before `parent` for a task that is gone, and before `request` for one that runs. */
struct task_record {
    struct record head;
    uint64_t unseen_since_ns; /* from when the thread has run since its last whole census */
    struct task_ref task;
    uint32_t finding; /* enum census_finding */
    bool are_tasks_current;
    bool may_be_older;
    struct task_ref parent;
    uint64_t stack;
    struct py_request request;
};

/* A task now waits for the job that a pool's thread was last seen in. The head has that thread. */
struct job_record {
    struct record head;
    remote_addr waiter; /* as in that thread's request_record */
    struct task_ref task;
};

/* Sent when a collection ends, with the time of its start. */
struct gc_record {
    struct record head;
    uint64_t duration_ns;
    uint64_t off_cpu_ns; /* part of `duration_ns` */
    uint64_t stack;
    int64_t generation;
};

struct switch_out_record {
    struct record head;
    struct position at;
    int32_t call;    /* as in struct system_call */
    uint32_t cpu_us; /* the low bits of the thread's CPU clock */
    uint64_t arguments[2];
    union {
        uint64_t holder;  /* with SAMPLE_AWAITS_GIL: the ident of the thread that last took it */
        remote_addr lock; /* otherwise as in struct awaited_lock */
    };
};

struct switch_in_record {
    struct record head;
    uint64_t woken_ns; /* 0 if it was not asleep */
    uint32_t flags;
    uint32_t cpu_us;
};

/* Of the GIL, or with SAMPLE_RELEASES_LOCK of another lock. */
struct release_record {
    struct record head;
    struct position at;
    uint64_t woken_tid;
};

/* Comes before the switch that has the same thread and time. It ends with the peer's bytes. */
struct peer_record {
    struct record head;
    struct peer peer;
};

/* A send that begins a round trip: the socket's first, or its first since a receive. It ends with
 * the peer's bytes. */
struct send_record {
    struct record head;
    struct position at;
    struct peer peer;
};

/* A write to a watched word. */
struct write_record {
    struct record head;
    uint64_t stack;
    remote_addr address;
    int64_t values[WATCHPOINTS]; /* of all the watched words, at the trap */
};

/* RECORD_PROCESS_EXIT. It follows every last stack of the process. */
struct exit_record {
    struct record head;
    uint32_t status; /* as wait() gives it */
    uint32_t is_oom_victim;
};

enum {
    STATUS_SIGNAL_MASK = 0x7f,
};

/* Whether the signal is one of those by which a program crashes: SIGILL, SIGTRAP, SIGABRT, SIGBUS,
 * SIGFPE, SIGSEGV and SIGSYS. */
static inline bool signal_is_crash(uint32_t signal)
{
    return (signal >= 4 && signal <= 8) || signal == 11 || signal == 31;
}

/* A signal that can end a process has been sent to the target that the head names. */
struct signal_record {
    struct record head;
    uint32_t signal;
    uint32_t is_from_kernel;
    uint32_t sender_pid; /* of the task that was running; 0 outside our PID namespace */
    uint32_t sender_tid;
    char sender[16];
};

enum {
    SAVED_STACK_PAGES = 8,
    SAVED_STACK_PAGE_BYTES = 4096,
};

/* The top of a crashing thread's C stack, for user space to unwind. It comes before the thread's
 * last_stack_record. */
struct c_stack_record {
    struct record head;
    struct registers registers;
    remote_addr eval_loop; /* as from walk_seek_position() */
    remote_addr start;
    uint8_t pages[SAVED_STACK_PAGES][SAVED_STACK_PAGE_BYTES]; /* zeros where there was none */
};

/* Where a thread was when it took a signal that may be its end. */
struct last_stack_record {
    struct record head;
    struct position at;
    uint32_t signal;
    bool is_own; /* this thread took the signal itself, and does not die with another */
    bool is_handled;
    bool is_stack_overflow;
};

/* The interpreter is shutting down, and has printed this exception. */
struct exception_record {
    struct record head;
    uint64_t traceback; /* a stack, with its root on top */
    char type[64];
};
