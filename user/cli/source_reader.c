#include "cli/source_reader.h"

#include <string.h>

#include "base/containers.h"
#include "os/clock.h"
#include "os/source.h"

enum {
    MAX_READS = 5000,
    MAX_FILES = 2 * MAX_READS, /* that are at least listed, with why they are missing */
    MAX_TOTAL_BYTES = 64 << 20,
};

static const char GONE[] = "its process ended before it could be read. Write a recording, and give "
                           "that to report --source";

struct target {
    process_id key;
    struct process *process; /* NULL unless it is live, and could be opened */
    struct reading {
        ptrdiff_t file;
        uint64_t done_ns;
    } * readings; /* stb_ds array of its attempts */
};

struct source_reader {
    struct sink sink;
    struct sources sources;
    bool is_live;
    size_t reads, total_bytes;
    const struct tables *tables;
    struct target *targets; /* stb_ds hash map of the living */
    struct {
        thread_id key;
        process_id value;
    } * owners;
    process_id *seen_in; /* stb_ds array by stack_id: the last process to show it */
};

static void read_file(struct source_reader *reader, struct target *target, struct source_file *file,
                      bool as_anybody)
{
    file->problem = "the report has reached its limit of 5,000 files or 64 MiB of source";
    if (reader->reads >= MAX_READS || reader->total_bytes >= MAX_TOTAL_BYTES)
        return;
    reader->reads++;
    if (!reader->is_live)
        file->text = source_read_as_invoker(file->key, &file->problem);
    else if (target->process)
        file->text = source_read_as_process(target->process, as_anybody, file->key, &file->problem);
    if (reader->is_live && (as_anybody || !target->process || process_has_exited(target->process)))
        file->problem = GONE;
    reader->total_bytes += file->text ? strlen(file->text) : 0;
}

static void want_file(struct source_reader *reader, struct target *target, const char *path)
{
    if (shgeti(reader->sources.files, path) < 0 && shlen(reader->sources.files) < MAX_FILES)
        shputs(reader->sources.files, (struct source_file){.key = (char *)path});
    ptrdiff_t index = shgeti(reader->sources.files, path);
    if (index < 0 || reader->sources.files[index].text)
        return;
    for (size_t i = 0; i < arrlenu(target->readings); i++)
        if (target->readings[i].file == index)
            return;
    read_file(reader, target, &reader->sources.files[index], false);
    if (arrlenu(target->readings) < MAX_READS)
        arrput(target->readings, ((struct reading){index, clock_monotonic_ns()}));
}

static void take_sample(struct source_reader *reader, const struct sample_event *sample)
{
    process_id owner = hmget(reader->owners, sample->thread);
    struct target *target = hmgetp_null(reader->targets, owner);
    while (arrlenu(reader->seen_in) <= sample->stack)
        arrput(reader->seen_in, 0);
    for (stack_id id = sample->stack; target && id && reader->seen_in[id] != owner;) {
        reader->seen_in[id] = owner;
        struct stack stack = tables_stack(reader->tables, id);
        struct frame frame = tables_frame(reader->tables, stack.frame);
        const char *path = tables_string(reader->tables, frame.path);
        if (frame.kind == FRAME_PYTHON && path[0] && path[0] != '<')
            want_file(reader, target, path);
        id = stack.caller;
    }
}

static void take_process(struct source_reader *reader, const struct process_event *event)
{
    struct target fresh = {.key = event->id};
    if (hmgeti(reader->targets, fresh.key) < 0)
        hmputs(reader->targets, fresh);
    struct target *target = hmgetp(reader->targets, fresh.key);
    if (reader->is_live && !target->process && event->python[0])
        error_free(process_open(event->pid, &target->process));
}

/* Events come late. What was read after the image ended was read with the rights of whatever had
 * its pid by then, such as a set-user-ID program that it ran, and so does not count. */
static void take_exit(struct source_reader *reader, process_id id, uint64_t time_ns)
{
    struct target *target = hmgetp_null(reader->targets, id);
    if (!target)
        return;
    for (size_t i = 0; reader->is_live && i < arrlenu(target->readings); i++) {
        struct source_file *file = &reader->sources.files[target->readings[i].file];
        if (target->readings[i].done_ns < time_ns || !file->text)
            continue;
        free(TAKE(file->text));
        read_file(reader, target, file, true);
    }
    arrfree(target->readings);
    process_free(target->process);
    (void)hmdel(reader->targets, id);
    for (ptrdiff_t i = hmlen(reader->owners) - 1; i >= 0; i--) {
        thread_id thread = reader->owners[i].key;
        if (reader->owners[i].value == id)
            (void)hmdel(reader->owners, thread);
    }
}

static void take(struct sink *sink, const struct event *event)
{
    struct source_reader *reader = (struct source_reader *)sink;
    switch (event->type) {
    case EVENT_EPOCH:
        reader->tables = event->epoch.tables;
        arrfree(reader->seen_in);
        break;
    case EVENT_PROCESS:
        take_process(reader, &event->process);
        break;
    case EVENT_THREAD:
        hmput(reader->owners, event->thread.id, event->thread.process);
        break;
    case EVENT_SAMPLE:
        take_sample(reader, &event->sample);
        break;
    case EVENT_EXIT:
        if (event->exit.thread)
            (void)hmdel(reader->owners, event->exit.thread);
        else
            take_exit(reader, event->exit.process, event->time_ns);
        break;
    default:
        break;
    }
}

struct source_reader *source_reader_new(void)
{
    struct source_reader *reader = xalloc(sizeof(*reader));
    reader->sink.take = take;
    sh_new_strdup(reader->sources.files);
    return reader;
}

void source_reader_follow_targets(struct source_reader *reader)
{
    reader->is_live = true;
}

struct sink *source_reader_sink(struct source_reader *reader)
{
    return &reader->sink;
}

const struct sources *source_reader_sources(const struct source_reader *reader)
{
    return &reader->sources;
}

void source_reader_free(struct source_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < hmlenu(reader->targets); i++) {
        process_free(reader->targets[i].process);
        arrfree(reader->targets[i].readings);
    }
    for (size_t i = 0; i < shlenu(reader->sources.files); i++)
        free(reader->sources.files[i].text);
    shfree(reader->sources.files);
    hmfree(reader->targets);
    hmfree(reader->owners);
    arrfree(reader->seen_in);
    free(reader);
}
