/* What `dump` shows: every thread of some processes, once. It owns its strings, which are text
 * (base/text.h), and its lists, which are stb_ds arrays. */
#pragma once

#include "profile/event.h"

struct snapshot_variable {
    char *name;
    char *repr;
    uint64_t address;
    bool is_argument;
};

struct snapshot_frame {
    frame_id frame;
    bool from_c;
    struct snapshot_variable *variables;
};

enum activity {
    ACTIVITY_UNKNOWN,
    ACTIVITY_ACTIVE, /* on a CPU, or wanting one */
    ACTIVITY_IDLE,
    ACTIVITY_STOPPED, /* by a signal or a debugger */
    ACTIVITY_COUNT,
};

/* What the belief rests on that a stack existed. */
enum evidence {
    EVIDENCE_NONE,   /* it may be made of several moments, or lack its root */
    EVIDENCE_STEADY, /* the thread may have run, but many reads in a row agreed */
    EVIDENCE_EXACT,  /* the thread did not run during the read */
    EVIDENCE_COUNT,
};

extern const char *const activity_names[ACTIVITY_COUNT];
extern const char *const evidence_names[EVIDENCE_COUNT];

struct snapshot_thread {
    int tid; /* 0 if it is not known */
    uint64_t ident;
    char *name; /* NULL if it has none */
    enum activity activity;
    enum thread_state state;
    uint64_t still_ns; /* with EVIDENCE_EXACT: a moment at which all this held */
    uint64_t gil;      /* the address of the GIL that it holds, or 0 */
    enum evidence evidence;
    struct snapshot_frame *frames; /* top first */
};

struct snapshot_process {
    int pid;
    char *command;
    char *python; /* its version */
    char *python_path;
    int parent_pid; /* 0 unless it is here as a descendant */
    char *parent_command;
    struct snapshot_thread *threads; /* oldest first */
};

struct snapshot {
    struct tables *tables;
    bool has_variables;
    struct snapshot_process *processes; /* parents before their children */
};

/* Releases what it owns, and zeroes it. */
void snapshot_thread_clear(struct snapshot_thread *thread);

void snapshot_free(struct snapshot *snapshot);
DEFINE_AUTO(snapshot)
