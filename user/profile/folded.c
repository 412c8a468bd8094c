#include "profile/folded.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

#define PERIOD_NS (10 * NS_PER_MS)

enum {
    MAX_LINE_UNITS = 16 << 20,
    MAX_SAMPLES = 100000000,
    MAX_SINGLE_SAMPLES = 1000000,
};

static const char DIGITS[] = "0123456789";

struct entry {
    struct sample_event sample;
    uint64_t count;
};

struct folded {
    FILE *file;
    const char *name;
    bool is_utf16; /* little-endian, as Windows PowerShell redirects */
    struct tables *tables;
    struct process_event *processes; /* stb_ds arrays; their strings are in `tables` */
    struct thread_event *threads;
    struct entry *entries;
    struct {
        uint64_t key; /* the owner's id, then the pid or the tid */
        uint32_t value;
    } * process_ids, *thread_ids;
    uint64_t samples;
    bool names_processes;
};

static void folded_release(struct folded *folded)
{
    tables_free(folded->tables);
    arrfree(folded->processes);
    arrfree(folded->threads);
    arrfree(folded->entries);
    hmfree(folded->process_ids);
    hmfree(folded->thread_ids);
}

static int next_unit(const struct folded *folded)
{
    int low = getc(folded->file);
    int high = folded->is_utf16 ? getc(folded->file) : 0;
    return low == EOF || high == EOF ? EOF : high << 8 | low;
}

/* Returns text, or NULL at the end of the file. What is no text, or has no end, comes as a line
 * that cannot be parsed. */
static char *read_line(const struct folded *folded)
{
    AUTO(array) char *bytes = NULL;
    AUTO(array) uint32_t *points = NULL;
    int unit;
    while ((unit = next_unit(folded)) != EOF && unit != '\n' && unit != '\r') {
        if (!unit || arrlen(bytes) + arrlen(points) == MAX_LINE_UNITS)
            return xstrdup("?");
        if (!folded->is_utf16)
            arrput(bytes, (char)unit);
        else if (points && arrlast(points) >> 10 == 0x36 && unit >> 10 == 0x37)
            arrlast(points) = 0x10000 + ((arrlast(points) & 0x3ff) << 10 | (unit & 0x3ff));
        else
            arrput(points, (uint32_t)unit);
    }
    if (points)
        return text_from_code_points(points, arrlenu(points), sizeof(*points));
    if (bytes)
        return text_from_bytes(bytes, arrlenu(bytes));
    return unit == EOF ? NULL : xstrdup("");
}

/* Undoes the escape of the separator. */
static string_id add_text(struct folded *folded, char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        bool is_escape = strncmp(in, "\\x3b", 4) == 0;
        *out++ = (char)(is_escape ? ';' : *in);
        in += is_escape ? 3 : 0;
    }
    *out = '\0';
    return tables_add_string(folded->tables, text);
}

/* Ends the text at `separator`, of which there may be none, and returns the rest. */
static char *split_at(char *text, char *separator)
{
    if (!separator)
        return text + strlen(text);
    *separator = '\0';
    return separator + 1;
}

/* Returns what follows PREFIX, a number and SUFFIX, or NULL if `text` does not start so. */
static char *skip_numbered(char *text, const char *prefix, const char *suffix, int32_t *number)
{
    if (strncmp(text, prefix, strlen(prefix)) != 0)
        return NULL;
    text += strlen(prefix);
    size_t digits = strspn(text, DIGITS);
    if (!digits || digits > 9 || strncmp(text + digits, suffix, strlen(suffix)) != 0)
        return NULL;
    *number = (int32_t)strtol(text, NULL, 10);
    return text + digits + strlen(suffix);
}

static process_id add_process(struct folded *folded, process_id parent, int32_t pid, char *command)
{
    uint64_t key = (uint64_t)parent << 32 | (uint32_t)pid;
    if (hmgeti(folded->process_ids, key) < 0) {
        struct process_event process = {
            .id = (process_id)arrlen(folded->processes) + 1,
            .pid = pid,
            .ppid = parent ? folded->processes[parent - 1].pid : -1,
            .command = tables_string(folded->tables, add_text(folded, command)),
            .python = "unknown",
            .cgroup = "",
            .container = "",
            .pod = "",
        };
        arrput(folded->processes, process);
        hmput(folded->process_ids, key, process.id);
    }
    return hmget(folded->process_ids, key);
}

/* py-spy does not escape a `;` in a command line, so only the closing quote ends one. */
static process_id take_process(struct folded *folded, char **text)
{
    process_id process = 0;
    int32_t pid = 0;
    for (char *command; (command = skip_numbered(*text, "process ", ":\"", &pid));) {
        char *end = strstr(command, "\";");
        *text = split_at(command, end ? end : strrchr(command, '"')) + (end != NULL);
        process = add_process(folded, process, pid, command);
        folded->names_processes = true;
    }
    if (process)
        return process;
    AUTO(heap) char *name = text_from_bytes(folded->name, strlen(folded->name));
    return add_process(folded, 0, 0, name);
}

static thread_id take_thread(struct folded *folded, char **text)
{
    struct thread_event thread = {.process = take_process(folded, text), .name = ""};
    char *name = skip_numbered(*text, "thread (", ")", &thread.tid);
    if (name)
        *text = split_at(name, strchr(name, ';'));
    uint64_t key = (uint64_t)thread.process << 32 | (uint32_t)thread.tid;
    if (hmgeti(folded->thread_ids, key) < 0) {
        thread.id = (thread_id)arrlen(folded->threads) + 1;
        arrput(folded->threads, thread);
        hmput(folded->thread_ids, key, thread.id);
    }
    thread_id id = hmget(folded->thread_ids, key);
    if (name && strncmp(name, ": ", 2) == 0)
        folded->threads[id - 1].name = tables_string(folded->tables, add_text(folded, name + 2));
    return id;
}

/* Returns the " (" that the label's last character closes, or NULL. A path may have brackets. */
static char *find_location(char *label)
{
    int depth = 0;
    for (char *at = label + strlen(label); at-- > label;) {
        depth += (*at == ')') - (*at == '(');
        if (depth <= 0)
            return *at == '(' && !depth && at > label && at[-1] == ' ' ? at - 1 : NULL;
    }
    return NULL;
}

static frame_id add_frame(struct folded *folded, char *label)
{
    struct frame frame = {.kind = FRAME_MARKER};
    char *location = find_location(label);
    if (location) {
        char *file = split_at(label, location) + 1;
        file[strlen(file) - 1] = '\0';
        char *colon = strrchr(file, ':');
        int32_t line = 0;
        const char *rest = colon ? skip_numbered(colon, ":", "", &line) : NULL;
        if (rest && !*rest) {
            *colon = '\0';
            frame.line = line;
        }
        frame.kind = FRAME_PYTHON;
        frame.file = frame.path = add_text(folded, file);
    }
    frame.name = add_text(folded, label);
    return tables_add_frame(folded->tables, frame);
}

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static char *trim_end(char *text, char *end)
{
    while (end > text && is_blank(end[-1]))
        end--;
    *end = '\0';
    return end;
}

static bool parse_line(struct folded *folded, char *line)
{
    char *end = trim_end(line, line + strlen(line)), *number = end;
    if (end == line || line[0] == '#')
        return true;
    while (number > line && strchr(DIGITS, number[-1]))
        number--;
    if (number == end || number == line || !is_blank(number[-1]))
        return false;
    uint64_t count = strtoull(number, NULL, 10);
    trim_end(line, number - 1);
    line += strspn(line, " \t");

    struct sample_event sample = {.thread = take_thread(folded, &line), .weight = PERIOD_NS};
    while (*line) {
        char *label = line;
        line = split_at(label, strchr(label, ';'));
        sample.gc |= strcmp(label, MARKER_GC) == 0;
        if (*label)
            sample.stack = tables_add_stack(folded->tables, sample.stack, add_frame(folded, label));
    }
    folded->samples += MIN(count, MAX_SAMPLES + 1);
    arrput(folded->entries, ((struct entry){sample, count}));
    return true;
}

static struct error *not_folded(const char *name)
{
    return error_new(ERROR_FAILED,
                     "%s is not a recording, nor folded stacks. Make one with `pybpfprof record -o "
                     "NAME.pybpf`, and copy it only as binary data",
                     name);
}

static struct error *parse(struct folded *folded)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    folded->is_utf16 = ungetc(getc(folded->file), folded->file) == 0xff;
    for (;;) {
        AUTO(heap) char *line = read_line(folded);
        if (!line)
            break;
        /* Files that were joined have a mark each. */
        char *text = line + (strncmp(line, byte_order_mark, 3) == 0 ? 3 : 0);
        if (!parse_line(folded, text))
            return !folded->entries
                       ? not_folded(folded->name)
                       : error_new(ERROR_FAILED,
                                   "stack %td of %s does not end in a space and a whole number: "
                                   "'%.200s'. Mend or delete that line",
                                   arrlen(folded->entries) + 1, folded->name, text);
        if (folded->samples > MAX_SAMPLES)
            return error_new(ERROR_FAILED,
                             "%s counts over 100 million samples. If its counts are bytes or "
                             "microseconds, divide them first",
                             folded->name);
    }
    if (ferror(folded->file))
        return error_new(ERROR_FAILED, "cannot read %s: %s", folded->name, strerror(errno));
    return folded->entries ? NULL : not_folded(folded->name);
}

static void play(const struct folded *folded, struct sink *sink)
{
    struct start_event start = {.period_ns = PERIOD_NS,
                                .backend = FOLDED_BACKEND,
                                .several_processes = folded->names_processes};
    sink_send(sink, &(struct event){EVENT_START, .start = start});
    sink_send(sink, &(struct event){EVENT_EPOCH, .epoch = {folded->tables}});
    for (ptrdiff_t i = 0; i < arrlen(folded->processes); i++)
        sink_send(sink, &(struct event){EVENT_PROCESS, .process = folded->processes[i]});
    for (ptrdiff_t i = 0; i < arrlen(folded->threads); i++)
        sink_send(sink, &(struct event){EVENT_THREAD, .thread = folded->threads[i]});
    uint64_t time_ns = 0;
    for (ptrdiff_t i = 0; i < arrlen(folded->entries); i++) {
        struct entry entry = folded->entries[i];
        uint64_t step = folded->samples > MAX_SINGLE_SAMPLES ? entry.count : 1;
        entry.sample.weight *= (int64_t)step;
        for (uint64_t sent = 0; sent < entry.count; sent += step, time_ns += step * PERIOD_NS)
            sink_send(sink, &(struct event){EVENT_SAMPLE, time_ns, .sample = entry.sample});
    }
    sink_send(sink, &(struct event){.type = EVENT_END, .time_ns = time_ns});
}

struct error *folded_play(FILE *file, const char *name, struct sink *sink)
{
    __attribute__((cleanup(folded_release))) struct folded folded = {
        .file = file, .name = name, .tables = tables_new()};
    TRY(parse(&folded));
    play(&folded, sink);
    return NULL;
}

bool folded_is_source(const struct start_event *start)
{
    return strcmp(start->backend, FOLDED_BACKEND) == 0;
}
