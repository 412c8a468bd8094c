/* What the BPF programs and the loader share: settings, map values, and the records of the ring.
 *
 * The ring carries definitions and observations. A code object or a stack is defined once, under a
 * 64-bit hash, before any record that names it. Process and thread ids are those of the profiler's
 * PID namespace. */
#pragma once

#include "cpython/code.h"
#include "cpython/walk.h"
#include "profile/loss.h"

/* Fixed before the programs are loaded, so that the verifier removes what is not used. */
struct settings {
    uint32_t pid_namespace; /* its inode; 0 for the kernel's first */
    uint32_t ring_bytes;
    uint32_t gil_only;
};

/* Mapped into the loader, which reads and writes it while the programs run. */
struct controls {
    uint64_t salt; /* goes into every hash: a new one has everything defined afresh */
    uint64_t period_ns;
    uint64_t losses[LOSS_COUNT];
    uint32_t last_image; /* both sides take new image numbers from here, atomically */
};

/* A process that is being profiled, by pid. Only the kernel changes it once it is in the map. What
 * the loader has found out about each image is a `struct runtime` in another map, so that nothing
 * found for one image can be applied to the next. */
struct target {
    uint32_t image;        /* numbers one exec image; 0 before a launched command's first exec */
    uint32_t gc_collector; /* the thread that a watchpoint saw raising gc_flag, until it falls */
    uint64_t gc_flag;
    uint64_t gc_frame;
    uint64_t code_pages; /* how much was mapped executable when the loader was last asked to look */
};

enum record_type {
    RECORD_CODE,
    RECORD_STACK,
    RECORD_THREAD,
    RECORD_SAMPLE,
    RECORD_EXEC,
    RECORD_NEW_MAPPINGS, /* a target that runs no Python that we know of has loaded more code */
    RECORD_THREAD_EXIT,
};

struct record {
    uint32_t type;
    uint32_t image;
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
};

/* A part that is longer is left for the loader to read. */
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
    STACK_MARKERS = 3,
};

struct raw_frame {
    uint64_t code;
    uint32_t offset_bytes;
} __attribute__((packed, aligned(4)));

struct stack_record {
    struct record head;
    uint64_t id;
    struct raw_frame frames[WALK_MAX_FRAMES + STACK_MARKERS]; /* top first, to the record's end */
};

struct thread_record {
    struct record head;
    uint64_t ident; /* as in struct py_thread */
};

enum sample_flag {
    SAMPLE_GIL = 1 << 0,
    SAMPLE_GC = 1 << 1,
    SAMPLE_GC_UNSURE = 1 << 2, /* some thread is collecting, and this one may be it */
    SAMPLE_TRUNCATED = 1 << 3,
    SAMPLE_IN_KERNEL = 1 << 4,
    SAMPLE_IN_INTERPRETER = 1 << 5,
};

struct sample_record {
    struct record head;
    uint64_t stack;
    uint64_t duration_ns;
    uint32_t flags;
    uint32_t collection; /* with SAMPLE_GC_UNSURE: tells one collection from the next */
};
