/* One process that is being profiled: its current image, the CPython in it, and its threads. */
#pragma once

#include "capture/bpf/programs.h"
#include "capture/frames.h"
#include "capture/gc_inference.h"
#include "capture/roster.h"
#include "capture/timeline.h"
#include "cpython/runtime.h"
#include "cpython/thread_names.h"

/* What all subjects share once events flow. */
struct stream {
    struct sink *sink;
    struct roster *roster;
    uint64_t start_ns;
    uint64_t period_ns;
    bool wall;
};

struct subject_thread {
    uint32_t key; /* tid */
    thread_id id;
    uint64_t ident;
    struct inferred_pause pause;
    const char *opcode; /* of its sample at `opcode_ns` */
    uint64_t opcode_ns;
    uint32_t naming_rounds;
    bool seen; /* since names were last read */
};

/* What is true of one exec image only. */
struct subject_image {
    uint32_t number; /* as in struct target */
    struct python python;
    process_id id; /* 0 until CPython has been found in it */
    struct subject_thread *threads;
    struct thread_names thread_names;
    struct packages packages;
    struct timeline *timeline; /* in wall mode */
    struct gc_inference gc_inference;
    struct watchpoint *gc_watchpoint;
    remote_addr watched_flag;
};

struct subject {
    struct process *process;
    char *name;
    const struct programs *programs;
    const struct stream *stream; /* NULL until it has begun */
    struct subject_image image;
    uint64_t next_look_ns; /* UINT64_MAX once CPython is running */
    uint64_t look_interval_ns;
    struct error *refusal; /* why the last look failed */
    bool ran_python;
};

/* `launched` says that it has yet to exec. */
struct error *subject_open(int pid, bool launched, const struct programs *programs,
                           struct subject **out);
void subject_free(struct subject *subject);
DEFINE_AUTO(subject)

/* Looks for CPython in its image, and tells the kernel of what it finds. */
void subject_look(struct subject *subject, uint64_t now_ns);

/* Has it looked at again, at once and then less and less often, until CPython is running. */
void subject_look_soon(struct subject *subject);

void subject_begin_stream(struct subject *subject, const struct stream *stream);

/* Sends whatever is still open. */
void subject_end_stream(struct subject *subject, uint64_t time_ns);

/* Call it right after its timeline has been cut, while the old tables are still the stream's. */
void subject_leave_epoch(struct subject *subject, struct stack_copier *copier);

/* Ends its current image. `number` is that of the next, or 0. */
void subject_replace_image(struct subject *subject, uint32_t number, uint64_t time_ns);

void subject_add_thread(struct subject *subject, const struct thread_record *record);
void subject_end_thread(struct subject *subject, uint32_t tid, uint64_t time_ns);

/* Returns NULL for a thread that has not been added. */
struct subject_thread *subject_thread(struct subject *subject, uint32_t tid);

/* Reads the names of the threads that have been seen since the last call. */
void subject_name_threads(struct subject *subject, uint64_t now_ns);
