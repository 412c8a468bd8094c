#include "capture/discovery.h"

#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/core.h"
#include "os/mount_guard.h"

#define PYTHON_GRACE_NS (3 * NS_PER_S)

enum {
    MISMATCH_RETRIES = 8,
    ASYNCIO_IMAGE_SEARCHES = 4,
    MAX_TEXT_BYTES = 8192,
};

struct search {
    struct memory *memory;
    struct python *best;
    char *path;
    struct error *refusal;
    bool is_gone; /* the read failed because the process was giving up its memory */
};

static bool has_vanished(struct memory *memory, const struct image *image)
{
    char byte;
    struct remote_range data = image_zeroed_data(image);
    return data.start < data.end && !memory_read(memory, data.start, &byte, sizeof(byte));
}

/* A process gives up its memory some time before it counts as having exited. */
static bool is_ending(const struct process *process)
{
    AUTO(array) int *tids = process_has_exited(process) ? NULL : process_threads(process);
    for (ptrdiff_t i = 0; i < arrlen(tids); i++)
        if (process_has_thread(process, tids[i]))
            return false;
    return true;
}

static int rank(const struct python *python)
{
    return 2 * (int)python->state + !python->displaced;
}

static bool consider(const struct image *image, void *context)
{
    struct search *search = context;
    struct python python;
    struct error *refusal = runtime_probe(search->memory, image, &python);
    if (refusal) {
        error_free(search->refusal);
        search->refusal = refusal;
        search->is_gone = has_vanished(search->memory, image);
        return true;
    }
    /* A thread state can be freed while we read it. */
    for (int i = 0; python.state == RUNTIME_MISMATCH && i < MISMATCH_RETRIES; i++)
        python.state = runtime_check(search->memory, &python.runtime);
    if (rank(&python) > rank(search->best)) {
        *search->best = python;
        search->is_gone = python.state == RUNTIME_MISMATCH && has_vanished(search->memory, image);
        free(search->path);
        search->path = text_from_bytes(image_path(image), strlen(image_path(image)));
    }
    return python.state != RUNTIME_LIVE || python.displaced;
}

static struct error *search_images(struct process *process, struct python *out, char **path)
{
    *out = (struct python){.state = RUNTIME_ABSENT};
    struct search search = {.memory = process_memory(process), .best = out};
    AUTO(error)
    struct error *unseen =
        process_visit_images(process, RUNTIME_LEAST_DATA_BYTES, consider, &search);
    AUTO(error) struct error *refusal = search.refusal;
    AUTO(heap) char *found_path = search.path;

    if (out->state != RUNTIME_LIVE &&
        (search.is_gone || (!process_is_core(process) && is_ending(process))))
        return error_exited(process_pid(process));
    if (out->state == RUNTIME_ABSENT && refusal)
        return error_new(refusal->kind, "process %d: %s", process_pid(process), refusal->message);
    /* A core's files are not all at hand, and the copy that ran may be among the others. */
    if (out->state == RUNTIME_ABSENT ||
        (out->state != RUNTIME_LIVE && unseen && process_is_core(process)))
        return TAKE(unseen);
    if (out->state == RUNTIME_MISMATCH) {
        char version[VERSION_TEXT_BYTES];
        version_text(&out->version, version);
        return error_new(ERROR_UNSUPPORTED,
                         "process %d: cannot read CPython %s in %s: its structures differ from "
                         "those of that release. Use an unpatched build, or report this one.",
                         process_pid(process), version, found_path);
    }
    if (path)
        *path = TAKE(found_path);
    return NULL;
}

/* The result of a guarded call, which can hold no pointers. */
struct finding {
    struct process *process;
    struct python python;
    bool has_failed;
    enum error_kind kind;
    char text[MAX_TEXT_BYTES]; /* the file's name, or the error's message */
};

static void find_python(void *data)
{
    struct finding *finding = data;
    AUTO(heap) char *path = NULL;
    AUTO(error) struct error *error = search_images(finding->process, &finding->python, &path);
    finding->has_failed = error;
    finding->kind = error ? error->kind : ERROR_FAILED;
    snprintf(finding->text, sizeof(finding->text), "%s", error ? error->message : path ? path : "");
}

struct error *discover_python(struct process *process, struct python *out, char **path)
{
    struct finding finding = {.process = process};
    bool is_done = mount_guard_with_images(process, find_python, &finding, sizeof(finding));
    *out = finding.python;
    if (!is_done)
        return error_new(ERROR_FAILED,
                         "cannot search process %d for CPython: the child that reads its network "
                         "mounts failed. Check the limits on processes and memory.",
                         process_pid(process));
    if (finding.has_failed)
        return error_new(finding.kind, "%s", finding.text);
    if (path)
        *path = xstrdup(finding.text);
    return NULL;
}

struct asyncio_offer {
    struct process *process;
    struct asyncio asyncio;
};

static bool offer_to_asyncio(const struct image *image, void *context)
{
    struct asyncio_offer *offer = context;
    return !asyncio_adopt(&offer->asyncio, process_memory(offer->process), image);
}

static void offer_images(void *data)
{
    struct asyncio_offer *offer = data;
    error_free(process_visit_images(offer->process, 0, offer_to_asyncio, offer));
}

bool discover_tasks(struct process *process, const struct runtime *runtime, struct py_tasks *tasks)
{
    struct memory *memory = process_memory(process);
    if (!py_tasks_find(tasks, memory, runtime) &&
        tasks->asyncio.image_searches < ASYNCIO_IMAGE_SEARCHES) {
        tasks->asyncio.image_searches++;
        struct asyncio_offer offer = {process, tasks->asyncio};
        mount_guard_with_images(process, offer_images, &offer, sizeof(offer));
        tasks->asyncio = offer.asyncio;
        py_tasks_find(tasks, memory, runtime);
    }
    return tasks->places.libraries;
}

struct error *error_not_python(int pid, const char *name)
{
    return error_new(ERROR_NOT_PYTHON, "process %d (%s) is not running CPython." ADVICE_ON_CHILDREN,
                     pid, name);
}

struct error *error_exited_early(int pid)
{
    return error_new(ERROR_NO_PROCESS, "process %d exited before CPython was seen in it.", pid);
}

bool is_better_reason(enum error_kind kind, const struct error *known)
{
    bool is_refusal = kind != ERROR_NOT_PYTHON && kind != ERROR_NO_PROCESS;
    return !known || is_refusal || known->kind == ERROR_NO_PROCESS || known->kind == kind;
}

void await_python(const struct process *process, uint64_t *until_ns)
{
    AUTO(heap) char *name = process_name(process);
    log_message("process %d (%s) has not loaded CPython; waiting %llu s for it to.",
                process_pid(process), name, PYTHON_GRACE_NS / NS_PER_S);
    *until_ns = clock_monotonic_ns() + PYTHON_GRACE_NS;
}

struct error *open_past_launchers(int pid, struct process **out)
{
    for (;;) {
        AUTO(process) struct process *process = NULL;
        TRY(process_open(pid, &process));
        pid = process_delegate(process);
        struct python python = {0};
        if (pid)
            error_free(discover_python(process, &python, NULL));
        if (!pid || python.state > RUNTIME_NOT_STARTED) {
            *out = TAKE(process);
            return NULL;
        }
    }
}
