#include "capture/thread_reader.h"

#include "base/containers.h"
#include "base/units.h"
#include "capture/read/page_cache.h"
#include "capture/states.h"
#include "cpython/locals.h"
#include "cpython/repr.h"
#include "cpython/stack.h"
#include "os/clock.h"
#include "os/core.h"
#include "os/threads.h"

enum {
    STILL_TRIES = 12,
    DOUBTED_EMPTY_READS = 2,
    STEADY_TRIES = 256,
    /* Two reads are not enough: a loop is periodic, so it tears in the same way again and again. */
    AGREEING_READS = 12,
    MAX_NAME_LENGTH = 256,
};

#define READ_TIMEOUT_NS (200 * NS_PER_MS) /* for each of the two ways to read a thread */
#define RETRY_DELAY_NS (100 * NS_PER_US)

/* Where no thread at all has been given an id, that says nothing of which are alive. */
static void drop_left_by_fork(struct located_thread **threads)
{
    bool any_has_id = false;
    for (ptrdiff_t i = 0; i < arrlen(*threads); i++)
        any_has_id |= (*threads)[i].tid != 0;
    for (ptrdiff_t i = arrlen(*threads) - 1; any_has_id && i >= 0; i--) {
        if ((*threads)[i].tid)
            continue;
        arrfree((*threads)[i].states);
        arrdel(*threads, i);
    }
}

struct located_thread *threads_locate(struct process *process, const struct runtime *runtime)
{
    AUTO(array) struct py_thread *states = py_threads_list(process_memory(process), runtime);
    AUTO(array) struct thread_identity *identities = NULL;
    struct located_thread *threads = NULL;
    struct {
        uint64_t key; /* ident; its index is that of the two arrays */
        bool value;
    } *known = NULL;
    for (ptrdiff_t i = arrlen(states) - 1; i >= 0; i--) {
        uint64_t ident = states[i].ident;
        if (!ident) /* its thread has yet to start */
            continue;
        if (hmgeti(known, ident) < 0) {
            hmput(known, ident, true);
            arrput(threads, (struct located_thread){.ident = ident});
            arrput(identities, ((struct thread_identity){ident, states[i].native_id, 0}));
        }
    }
    for (ptrdiff_t i = 0; i < arrlen(states); i++) {
        ptrdiff_t index = hmgeti(known, states[i].ident);
        if (index >= 0)
            arrput(threads[index].states, states[i].address);
    }
    hmfree(known);

    threads_identify(process, identities, arrlenu(identities));
    for (ptrdiff_t i = 0; i < arrlen(identities); i++)
        threads[i].tid = identities[i].tid;
    if (layout_has(runtime->layout.thread_gilstate_count))
        drop_left_by_fork(&threads);
    return threads;
}

void located_threads_cleanup(struct located_thread **threads)
{
    for (ptrdiff_t i = 0; i < arrlen(*threads); i++)
        arrfree((*threads)[i].states);
    arrfree(*threads);
}

static struct snapshot_variable *describe_variables(const struct thread_reader *reader,
                                                    const struct py_frame *frame)
{
    struct objects objects = {process_memory(reader->process), &reader->runtime->layout};
    AUTO(array) struct py_variable *variables = frame_variables(&objects, frame);
    struct snapshot_variable *described = NULL;
    for (ptrdiff_t i = 0; i < arrlen(variables); i++) {
        char *name = str_read(&objects, variables[i].name, MAX_NAME_LENGTH);
        struct snapshot_variable variable = {
            .name = name ? name : xstrdup(MARKER_UNKNOWN),
            .repr = object_repr(&objects, variables[i].value, reader->repr_limit_bytes),
            .address = variables[i].value,
            .is_argument = variables[i].is_argument,
        };
        arrput(described, variable);
    }
    return described;
}

static const char *shown_path(const struct thread_reader *reader, const char *path)
{
    return path && reader->packages ? packages_short_path(reader->packages, reader->process, path)
                                    : path;
}

frame_id thread_reader_frame(const struct thread_reader *reader, const struct function *function,
                             uint32_t offset_bytes)
{
    struct frame frame =
        function_frame(reader->tables, function, shown_path(reader, function->path));
    if (frame.kind == FRAME_PYTHON)
        frame.line = function_line(function, offset_bytes);
    return tables_add_frame(reader->tables, frame);
}

void stack_code_cleanup(struct stack_code *code)
{
    for (ptrdiff_t i = 0; i < hmlen(code->functions); i++)
        line_table_free(code->functions[i].value.lines);
    hmfree(code->functions);
}

static frame_id frame_of(const struct thread_reader *reader, struct stack_code *code,
                         const struct py_call *call)
{
    struct known_function *known = hmgetp_null(code->functions, call->code.address);
    if (!known) {
        struct function *function = rate_limit_load_function(
            &code->rate_limit, code->memory, &reader->runtime->layout, &call->code, NULL);
        hmput(code->functions, call->code.address,
              function_frames_make(reader->tables, function, shown_path(reader, function->path)));
        function_free(function);
        known = hmgetp(code->functions, call->code.address);
    }
    return function_frames_at(reader->tables, &known->value, call->offset_bytes);
}

static void add_marker(struct tables *tables, const char *name, struct snapshot_frame **frames)
{
    arrput(*frames, (struct snapshot_frame){.frame = tables_add_marker(tables, name)});
}

static void describe_calls(const struct thread_reader *reader, struct stack_code *code,
                           const struct py_stack *stack, struct snapshot_frame **frames)
{
    for (ptrdiff_t i = 0; i < arrlen(stack->calls); i++) {
        const struct py_call *call = &stack->calls[i];
        struct snapshot_frame frame = {
            .frame = frame_of(reader, code, call),
            .from_c = call->from_c,
            .variables = reader->repr_limit_bytes ? describe_variables(reader, &call->frame) : NULL,
        };
        arrput(*frames, frame);
        if (call->root_of) {
            AUTO(heap) char *name = xformat(MARKER_SUBINTERPRETER, call->root_of);
            add_marker(reader->tables, name, frames);
        }
    }
}

/* Where the GIL is switched off, an attached thread holds nothing. */
static remote_addr held_gil(struct memory *memory, const struct runtime *runtime,
                            const struct py_thread *thread)
{
    if (!py_thread_holds_gil(memory, runtime, thread))
        return 0;
    remote_addr gil = gil_address(memory, runtime, thread->interp);
    return gil_read(memory, &runtime->layout, gil).locked ? gil : 0;
}

static void describe(const struct thread_reader *reader, const struct located_thread *thread,
                     struct stack_code *code, const struct py_stack *stack,
                     struct snapshot_thread *out)
{
    struct memory *memory = process_memory(reader->process);
    out->tid = thread->tid;
    out->ident = thread->ident;
    out->gil = held_gil(memory, reader->runtime, &stack->thread);
    describe_calls(reader, code, stack, &out->frames);
    if (reader->scanner &&
        !request_scan(reader->scanner, memory, &reader->runtime->layout, stack, reader->request))
        *reader->request = (struct py_request){0};
    if (stack->truncated || stack->broken)
        add_marker(reader->tables, MARKER_TRUNCATED, &out->frames);
}

static bool read_stack(const struct thread_reader *reader, const struct located_thread *thread,
                       struct py_stack *out)
{
    return py_stack_read(process_memory(reader->process), &reader->runtime->layout, thread->ident,
                         thread->states, arrlenu(thread->states), out);
}

static bool read_status(const struct thread_reader *reader, const struct located_thread *thread,
                        struct thread_status *out)
{
    return thread->tid && thread_status_read(reader->process, thread->tid, out);
}

static enum activity activity_of(const struct thread_status *status)
{
    static const enum activity activities[] = {
        [RUN_WANTS_CPU] = ACTIVITY_ACTIVE,
        [RUN_BLOCKED] = ACTIVITY_IDLE,
        [RUN_STOPPED] = ACTIVITY_STOPPED,
    };
    return activities[status->state];
}

/* Sets the state and any holder of the GIL. `call` is left alone unless the thread is in one. */
static void find_cause(const struct thread_reader *reader, const struct thread_status *status,
                       remote_addr interp, struct system_call *call, struct snapshot_thread *out)
{
    out->state = status->state == RUN_WANTS_CPU ? STATE_RUNNING : STATE_WAITING;
    bool may_wait = status->state == RUN_BLOCKED ||
                    (status->state == RUN_STOPPED && process_is_core(reader->process));
    if (!may_wait || !thread_system_call(reader->process, out->tid, call))
        return;

    struct memory *memory = process_memory(reader->process);
    const struct layout *layout = &reader->runtime->layout;
    enum wait_kind kind = system_call_wait(call);
    remote_addr gil = gil_address(memory, reader->runtime, interp);
    out->state = state_of_wait(kind);
    if (kind != WAIT_ADDRESS ||
        !gil_has_waiter(memory, reader->runtime, gil, call->arguments[0], call->stack_pointer))
        return;
    out->state = STATE_GIL_WAIT;
    struct py_gil lock = gil_read(memory, layout, gil);
    if (lock.locked)
        out->wait.gil_holder =
            layout_long(layout, memory_pointer(memory, lock.last_holder + layout->thread_id));
}

enum thread_state thread_state_of(struct process *process, const struct runtime *runtime, int tid,
                                  const struct thread_status *status, remote_addr interp,
                                  struct system_call *call)
{
    struct snapshot_thread found = {.tid = tid};
    find_cause(&(struct thread_reader){.process = process, .runtime = runtime}, status, interp,
               call, &found);
    return found.state;
}

static bool has_stood_still(const struct thread_reader *reader, const struct located_thread *thread,
                            const struct thread_status *before)
{
    return thread_has_stood_still(reader->process, thread->tid, before);
}

/* Naming a socket can take milliseconds, so it has a check of its own: a thread that wakes
 * meanwhile keeps its exact stack and the call's name, and loses only the rest. */
static void describe_wait(const struct thread_reader *reader, const struct located_thread *thread,
                          const struct thread_status *before, const struct system_call *call,
                          struct snapshot_wait *out)
{
    struct call_description found =
        reader->calls ? call_describe(reader->calls, call) : (struct call_description){0};
    const char *peer = reader->peers ? peers_of_call(reader->peers, call) : NULL;
    out->peer = peer ? xstrdup(peer) : NULL;
    for (ptrdiff_t i = 0; i < arrlen(found.objects); i++)
        arrput(out->objects,
               ((struct snapshot_object){found.objects[i].fd, found.objects[i].description}));
    out->objects_left_out = found.object_count - arrlenu(found.objects);
    out->remaining_ns = found.remaining_ns;
    arrfree(found.objects);
    if ((out->objects || out->remaining_ns || out->peer) &&
        !has_stood_still(reader, thread, before))
        snapshot_wait_clear(out);
    out->call = found.name;
    out->system_call = *call;
}

static void add_c_frames(const struct thread_reader *reader, const struct py_stack *stack,
                         struct snapshot_thread *out)
{
    struct tables *tables = reader->tables;
    struct unwound unwound = {0};
    unwinder_take(reader->unwinder, process_memory(reader->process), out->tid, &unwound);
    struct python_side python = {snapshot_thread_stack(out, tables), stack->calls, !out->gil};
    snapshot_thread_restack(
        out, tables,
        unwinder_merge(reader->unwinder, &unwound, python, tables, reader->module_sink));
    arrfree(unwound.frames);
}

bool thread_read_since(const struct thread_reader *reader, const struct located_thread *thread,
                       const struct thread_status *before, struct stack_code *code,
                       struct snapshot_thread *out)
{
    AUTO(py_stack) struct py_stack stack = {0};
    struct system_call call = {.number = -1};
    if (!before->off_cpu ||
        !py_stack_read(code->memory, &reader->runtime->layout, thread->ident, thread->states,
                       arrlenu(thread->states), &stack) ||
        stack.broken)
        return false;
    describe(reader, thread, code, &stack, out);
    find_cause(reader, before, stack.thread.interp, &call, out);
    if (reader->unwinder)
        add_c_frames(reader, &stack, out);
    AUTO(thread_locks) struct thread_locks locks = {0};
    if (reader->locks)
        thread_locks_read(reader, code->memory, &stack, before, &call, out->state, &locks);
    out->still_ns = clock_monotonic_ns();
    if (!has_stood_still(reader, thread, before)) {
        snapshot_thread_clear(out);
        return false;
    }
    describe_wait(reader, thread, before, &call, &out->wait);
    if (reader->locks) {
        thread_locks_cleanup(reader->found);
        *reader->found = locks;
        locks = (struct thread_locks){0};
    }
    out->activity = activity_of(before);
    out->evidence = EVIDENCE_EXACT;
    out->switches = before->switches;
    return true;
}

bool thread_read_still(const struct thread_reader *reader, const struct located_thread *thread,
                       struct snapshot_thread *out)
{
    struct thread_status before;
    if (!read_status(reader, thread, &before))
        return false;
    struct memory *memory = process_memory(reader->process);
    AUTO(stack_code)
    struct stack_code code = {.memory =
                                  reader->pages ? page_cache_begin(reader->pages, memory) : memory};
    return thread_read_since(reader, thread, &before, &code, out);
}

/* A busy thread stands still too, while we have our turn on its CPU. One that stopped halfway
 * through linking a frame can show none at all, so an empty stack has to be seen again. */
static bool catch_still(const struct thread_reader *reader, const struct located_thread *thread,
                        struct snapshot_thread *out)
{
    uint64_t deadline_ns = clock_monotonic_ns() + READ_TIMEOUT_NS;
    int empty_reads = 0;
    for (int i = 0; i < STILL_TRIES && clock_monotonic_ns() < deadline_ns; i++) {
        struct thread_status status;
        if (!read_status(reader, thread, &status))
            return false;
        if (status.state == RUN_WANTS_CPU)
            cpu_join(&status);
        bool caught = thread_read_still(reader, thread, out);
        cpu_leave();
        if (caught && !out->frames && out->activity == ACTIVITY_ACTIVE &&
            empty_reads++ < DOUBTED_EMPTY_READS)
            snapshot_thread_clear(out);
        else if (caught)
            return true;
        clock_sleep_ns(RETRY_DELAY_NS); /* it may be halfway through a call */
    }
    return false;
}

static bool read_moving(const struct thread_reader *reader, const struct located_thread *thread,
                        struct snapshot_thread *out)
{
    AUTO(py_stack) struct py_stack kept = {.broken = true};
    AUTO(py_stack) struct py_stack latest = {0};
    uint64_t deadline_ns = clock_monotonic_ns() + READ_TIMEOUT_NS;
    int agreeing = 0;
    for (int i = 0; i < STEADY_TRIES && agreeing < AGREEING_READS; i++) {
        if (i >= AGREEING_READS && clock_monotonic_ns() > deadline_ns)
            break;
        if (!read_stack(reader, thread, &latest))
            return false;
        agreeing = py_stacks_agree(&kept, &latest) ? agreeing + 1 : 1;
        if (kept.broken || !latest.broken) {
            struct py_stack spare = kept;
            kept = latest;
            latest = spare;
        }
    }
    AUTO(stack_code) struct stack_code code = {.memory = process_memory(reader->process)};
    describe(reader, thread, &code, &kept, out);
    out->evidence = agreeing == AGREEING_READS ? EVIDENCE_STEADY : EVIDENCE_NONE;
    /* Names and variables were read later than the frames. */
    if (!read_stack(reader, thread, &latest) || !py_stacks_agree(&kept, &latest))
        out->evidence = EVIDENCE_NONE;
    return true;
}

/* For a thread with no id to ask about: a state that was freed keeps its ident, and even frames. */
static bool is_listed(const struct thread_reader *reader, const struct located_thread *thread)
{
    AUTO(array) struct py_thread *states = NULL;
    states = py_threads_list(process_memory(reader->process), reader->runtime);
    for (ptrdiff_t i = 0; i < arrlen(states); i++)
        if (states[i].address == thread->states[0] && states[i].ident == thread->ident)
            return true;
    return false;
}

bool thread_read(const struct thread_reader *reader, const struct located_thread *thread,
                 struct snapshot_thread *out)
{
    if (catch_still(reader, thread, out))
        return true;
    if (!read_moving(reader, thread, out))
        return false;

    struct thread_status status;
    if (read_status(reader, thread, &status)) {
        out->activity = activity_of(&status);
        out->state = status.state == RUN_WANTS_CPU ? STATE_RUNNING : STATE_WAITING;
        return true;
    }
    bool exists = !thread->tid && is_listed(reader, thread);
    if (!exists)
        snapshot_thread_clear(out);
    return exists;
}
