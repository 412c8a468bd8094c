#include "stream/tables.h"

#include <string.h>

#include "base/containers.h"
#include "base/key_index.h"

const char *const frame_kind_names[FRAME_MARKER + 1] = {
    [FRAME_PYTHON] = "python",
    [FRAME_NATIVE] = "native",
    [FRAME_KERNEL] = "kernel",
    [FRAME_MARKER] = "marker",
};

/* Most stacks have few callees, and a hash table would miss the caches for each. So a stack lists
 * one callee for each class of frames, and only the others are hashed. */
struct links {
    stack_id newest_callee;
    stack_id older_sibling;
    uint16_t listed_classes; /* a bit for each */
    uint16_t own_class;      /* that of its top frame */
};

/* Hashed by its bytes, so it has no padding. */
struct label_node {
    uint32_t key_index;
    string_id value;
    labels_id rest;
};

/* Each request makes a few new sets of labels, and a hash table would miss the caches for each. So
 * a set lists the first sets that extend it, and a string the first that have only that value. Only
 * the others are hashed. */
struct listed_labels {
    labels_id ids[2];
};

/* stb_ds keeps entries in order of insertion while none is deleted, so an index is an id. */
struct tables {
    struct {
        char *key;
        struct listed_labels listed;
    } * strings;
    struct {
        struct frame key;
        string_id shown_file;
    } * frames;
    struct stack *stacks; /* stb_ds array by stack_id */
    struct links *links;  /* likewise, but later stacks get theirs only when a search needs them */
    stack_id overflow_alone; /* 0 until there is that stack */
    struct {
        struct stack key;
        stack_id value;
    } * unlisted;
    struct {
        char *key;
        bool is_aggregated;
    } * label_keys;
    struct {
        struct label_node key;
        struct listed_labels listed;
    } * labels; /* stb_ds array; an id is an index, plus 1 */
    struct key_index label_index;
    size_t size_bytes;
    bool is_frozen;
};

/* The approximate size of an entry and its share of the index. */
enum {
    STRING_BYTES = 48,
    FRAME_BYTES = 80,
    STACK_BYTES = 48,
    LABEL_BYTES = 48,
};

enum {
    PREFETCH_DISTANCE = 16,
    COMPARED_LABEL_KEYS = 16,
};

struct tables *tables_new(void)
{
    struct tables *tables = xalloc(sizeof(*tables));
    sh_new_arena(tables->strings);
    tables_add_string(tables, "");
    tables_add_frame(tables, (struct frame){0});
    arrput(tables->stacks, (struct stack){0});
    arrput(tables->links, (struct links){0});
    return tables;
}

void tables_free(struct tables *tables)
{
    if (!tables)
        return;
    shfree(tables->strings);
    hmfree(tables->frames);
    arrfree(tables->stacks);
    arrfree(tables->links);
    hmfree(tables->unlisted);
    shfree(tables->label_keys);
    arrfree(tables->labels);
    key_index_clear(&tables->label_index);
    free(tables);
}

size_t tables_size_bytes(const struct tables *tables)
{
    return tables->size_bytes;
}

void tables_freeze(struct tables *tables, bool is_frozen)
{
    tables->is_frozen = is_frozen;
}

bool tables_are_frozen(const struct tables *tables)
{
    return tables->is_frozen;
}

static string_id append_string(struct tables *tables, const char *text)
{
    __typeof__(*tables->strings) entry = {.key = (char *)text};
    shputs(tables->strings, entry);
    tables->size_bytes += STRING_BYTES + strlen(text);
    return (string_id)shlen(tables->strings) - 1;
}

static frame_id append_frame(struct tables *tables, struct frame frame)
{
    __typeof__(*tables->frames) entry = {frame, frame.file};
    hmputs(tables->frames, entry);
    tables->size_bytes += FRAME_BYTES;
    return (frame_id)hmlen(tables->frames) - 1;
}

static uint16_t class_of(frame_id frame)
{
    return (uint16_t)(1U << frame % 16);
}

void tables_prefetch_stack(const struct tables *tables, uint64_t id)
{
    if (id < arrlenu(tables->stacks))
        __builtin_prefetch(&tables->stacks[id]);
}

void tables_prefetch_callees(const struct tables *tables, uint64_t id)
{
    if (id < arrlenu(tables->links))
        __builtin_prefetch(&tables->links[id].listed_classes);
}

static void index_stacks(struct tables *tables)
{
    size_t count = arrlenu(tables->stacks);
    for (stack_id id = (stack_id)arrlenu(tables->links); id < count; id++) {
        if (id + PREFETCH_DISTANCE < count)
            tables_prefetch_callees(tables, tables->stacks[id + PREFETCH_DISTANCE].caller);
        struct stack stack = tables->stacks[id];
        struct links own = {.own_class = class_of(stack.frame)};
        struct links *caller = &tables->links[stack.caller];
        if (caller->listed_classes & own.own_class) {
            hmput(tables->unlisted, stack, id);
        } else {
            caller->listed_classes |= own.own_class;
            own.older_sibling = caller->newest_callee;
            caller->newest_callee = id;
        }
        arrput(tables->links, own);
    }
}

/* Returns 0 for a stack that is new. */
static stack_id find_stack(struct tables *tables, struct stack stack)
{
    if (arrlenu(tables->links) < arrlenu(tables->stacks))
        index_stacks(tables);
    const struct links *links = tables->links;
    if (!(links[stack.caller].listed_classes & class_of(stack.frame)))
        return 0;
    stack_id id = links[stack.caller].newest_callee;
    while (links[id].own_class != class_of(stack.frame))
        id = links[id].older_sibling;
    return tables->stacks[id].frame == stack.frame ? id : hmget(tables->unlisted, stack);
}

stack_id tables_append_stack(struct tables *tables, stack_id caller, frame_id frame)
{
    arrput(tables->stacks, ((struct stack){.caller = caller, .frame = frame}));
    tables->size_bytes += STACK_BYTES;
    return (stack_id)arrlenu(tables->stacks) - 1;
}

static string_id overflow_string(struct tables *tables)
{
    ptrdiff_t index = shgeti(tables->strings, MARKER_OVERFLOW);
    return index >= 0 ? (string_id)index : append_string(tables, MARKER_OVERFLOW);
}

static frame_id overflow_frame(struct tables *tables)
{
    struct frame marker = {.kind = FRAME_MARKER, .name = overflow_string(tables)};
    ptrdiff_t index = hmgeti(tables->frames, marker);
    return index >= 0 ? (frame_id)index : append_frame(tables, marker);
}

stack_id tables_add_overflow(struct tables *tables, stack_id caller)
{
    if (!caller && tables->overflow_alone)
        return tables->overflow_alone;
    size_t frames_before = hmlenu(tables->frames);
    struct stack stack = {.caller = caller, .frame = overflow_frame(tables)};
    if (tables_stack(tables, caller).frame == stack.frame)
        return caller;
    stack_id id = stack.frame < frames_before ? find_stack(tables, stack) : 0;
    id = id ? id : tables_append_stack(tables, caller, stack.frame);
    if (!caller)
        tables->overflow_alone = id;
    return id;
}

string_id tables_add_string(struct tables *tables, const char *text)
{
    ptrdiff_t index = shgeti(tables->strings, text);
    if (index >= 0)
        return (string_id)index;
    return tables->is_frozen ? overflow_string(tables) : append_string(tables, text);
}

frame_id tables_add_frame(struct tables *tables, struct frame frame)
{
    ptrdiff_t index = hmgeti(tables->frames, frame);
    if (index >= 0)
        return (frame_id)index;
    return tables->is_frozen ? overflow_frame(tables) : append_frame(tables, frame);
}

frame_id tables_add_marker(struct tables *tables, const char *name)
{
    struct frame marker = {.kind = FRAME_MARKER, .name = tables_add_string(tables, name)};
    return tables_add_frame(tables, marker);
}

stack_id tables_add_stack(struct tables *tables, stack_id caller, frame_id frame)
{
    struct stack stack = {.caller = caller, .frame = frame};
    stack_id id = find_stack(tables, stack);
    if (id || (!caller && !frame))
        return id;
    return tables->is_frozen ? tables_add_overflow(tables, caller)
                             : tables_append_stack(tables, caller, frame);
}

/* Returns -1 for a key that is new to frozen tables. */
static ptrdiff_t add_label_key(struct tables *tables, struct label_key key)
{
    /* There are mostly a few, which it is faster to compare than to hash. */
    for (ptrdiff_t i = 0; i < MIN(shlen(tables->label_keys), COMPARED_LABEL_KEYS); i++) {
        const char *name = tables->label_keys[i].key;
        if (name[0] == key.name[0] && strcmp(name, key.name) == 0)
            return i;
    }
    if (!tables->label_keys)
        sh_new_arena(tables->label_keys);
    ptrdiff_t index = shgeti(tables->label_keys, key.name);
    if (index >= 0 || tables->is_frozen)
        return index;
    __typeof__(*tables->label_keys) entry = {(char *)key.name, key.is_aggregated};
    shputs(tables->label_keys, entry);
    tables->size_bytes += STRING_BYTES + strlen(key.name);
    return shlen(tables->label_keys) - 1;
}

labels_id tables_add_label(struct tables *tables, struct label label)
{
    ptrdiff_t key_index = add_label_key(tables, label.key);
    __typeof__(*tables->labels) entry = {.key = {(uint32_t)key_index, label.value, label.rest}};
    struct listed_labels *listed =
        label.rest ? &tables->labels[label.rest - 1].listed : &tables->strings[label.value].listed;
    size_t count = 0;
    for (; count < COUNT_OF(listed->ids) && listed->ids[count]; count++)
        if (memcmp(&tables->labels[listed->ids[count] - 1].key, &entry.key, sizeof(entry.key)) == 0)
            return listed->ids[count];
    bool is_hashed = count == COUNT_OF(listed->ids);
    ptrdiff_t index =
        is_hashed ? key_index_find(&tables->label_index, tables->labels, &entry.key) : -1;
    if (index >= 0)
        return (labels_id)index + 1;
    if (tables->is_frozen)
        return label.rest;

    labels_id id = (labels_id)arrlen(tables->labels) + 1;
    if (!is_hashed)
        listed->ids[count] = id;
    arrput(tables->labels, entry);
    if (is_hashed)
        key_index_add(&tables->label_index, tables->labels, id - 1);
    tables->size_bytes += LABEL_BYTES;
    return id;
}

const char *tables_keep(struct tables *tables, const char *text)
{
    return text ? tables_string(tables, tables_add_string(tables, text)) : NULL;
}

const char *tables_string(const struct tables *tables, string_id id)
{
    return tables->strings[id].key;
}

struct frame tables_frame(const struct tables *tables, frame_id id)
{
    struct frame frame = tables->frames[id].key;
    frame.file = tables->frames[id].shown_file;
    return frame;
}

void tables_show_file_as(struct tables *tables, frame_id id, string_id file)
{
    tables->frames[id].shown_file = file;
}

struct stack tables_stack(const struct tables *tables, stack_id id)
{
    return tables->stacks[id];
}

const struct stack *tables_stacks(const struct tables *tables)
{
    return tables->stacks;
}

struct label tables_label(const struct tables *tables, labels_id id)
{
    struct label_node node = tables->labels[id - 1].key;
    struct label_key key = {tables->label_keys[node.key_index].key,
                            tables->label_keys[node.key_index].is_aggregated};
    return (struct label){key, node.value, node.rest};
}

size_t tables_string_count(const struct tables *tables)
{
    return shlenu(tables->strings);
}

size_t tables_frame_count(const struct tables *tables)
{
    return hmlenu(tables->frames);
}

size_t tables_stack_count(const struct tables *tables)
{
    return arrlenu(tables->stacks);
}

void tables_stack_frames(const struct tables *tables, stack_id stack, frame_id **frames)
{
    size_t depth = 0;
    for (stack_id id = stack; id; id = tables_stack(tables, id).caller)
        depth++;
    arrsetlen(*frames, depth);
    for (stack_id id = stack; depth; id = tables_stack(tables, id).caller)
        (*frames)[--depth] = tables_stack(tables, id).frame;
}
