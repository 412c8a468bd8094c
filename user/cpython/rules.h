/* The table of cpython/frameworks.h, compiled, and how a code object is matched against it. Shared
 * with the BPF programs, so it needs no libc.
 *
 * A code object's *marks* name the rules that are about it: one by its function's name, and one by
 * the names of its first arguments.
 *
 *     for (step = 0; step < NAMES_STEPS; step++)
 *         names_advance(..., step, &reader);
 *     for (index = FIRST_MARKING_RULE; index < rules->count; index++)
 *         marks = rule_match(rules, index, &reader.names, marks);
 */
#pragma once

#include "cpython/path.h"

enum {
    MAX_RULES = 32,
    MAX_RULE_PATHS = 64,
    MAX_USER_LABELS = 4,
    MARK_BITS = 8,
    /* These three are about no code object, and so no mark names them. */
    RULE_CONTEXT = 0,
    RULE_HANDLER = 1,
    RULE_TASK_GROUP = 2,
    FIRST_MARKING_RULE,
};

/* What is being served, as told by the outermost frame that knows. */
enum request_kind {
    REQUEST_NONE,
    REQUEST_WSGI,
    REQUEST_ASGI,
    REQUEST_JOB,      /* a background job or a test, whose route is its name */
    REQUEST_HANDED,   /* work for an ASGI request, on a stack that the request did not begin on */
    REQUEST_ANSWERED, /* work that follows a response, for which no client waits */
};

/* What a path leads to. The first path to find one gives it, except for REQUEST_MOUNT. */
enum request_field {
    REQUEST_IDENTITY, /* an object that lives as long as the request */
    REQUEST_SERIAL,   /* a word or a str that tells it from an earlier one at that address */
    REQUEST_METHOD,
    REQUEST_ROUTE,
    REQUEST_MOUNT,      /* goes before the route; nested mounts each add theirs */
    REQUEST_IS_MOUNTED, /* any object: there is a mount, on this stack or on another */
    REQUEST_OUTER_HANDLER,
    REQUEST_HANDLER,
    REQUEST_WAITER,      /* a task, or a future or a list of callbacks that leads to one */
    REQUEST_GREENLETS,   /* the set in which a server keeps its greenlets */
    REQUEST_IN_GREENLET, /* any object: the thread takes turns among requests */
    REQUEST_SPAN,        /* OpenTelemetry's SpanContext */
    REQUEST_LABEL,       /* the first of MAX_USER_LABELS */
};

enum rule_flag {
    RULE_EACH_FRAME = 1 << 0,  /* and not only the outermost */
    RULE_ROUTER = 1 << 1,      /* a framework is here, and the route is yet to be found */
    RULE_APPLICATION = 1 << 2, /* a WSGI or ASGI callable: the innermost is the handler */
    RULE_ALWAYS = 1 << 3,      /* it is followed even after the route has been found */
    RULE_IF_UNOWNED = 1 << 4,  /* it is followed only where no outer frame named a request */
};

/* Hashes of names, from name_hash_add(). In a rule, 0 matches anything. */
struct code_names {
    uint32_t function; /* without its class */
    uint32_t file;     /* with the folder that holds it */
    uint32_t arguments[3];
};

enum {
    CODE_NAME_PARTS = sizeof(struct code_names) / sizeof(uint32_t),
    HASHED_NAME_LENGTH = 32, /* from the end */
    NAMES_STEPS = CODE_NAME_PARTS * (HASHED_NAME_LENGTH + 1),
};

struct rule {
    struct code_names names; /* two arguments at most, which may follow `self` */
    uint8_t kind;            /* enum request_kind, if its paths give the identity */
    uint8_t flags;
    uint8_t first_path;
    uint8_t path_count;
};

struct rule_path {
    uint8_t field;
    uint8_t first_step;
};

struct rules {
    uint32_t count;
    bool has_user_labels;
    struct rule of[MAX_RULES];
    struct rule_path paths[MAX_RULE_PATHS];
    struct path_steps steps;
};

/* Names are hashed from their last character back, starting from 1. */
static inline uint32_t name_hash_add(uint32_t hash, uint32_t character)
{
    return (hash ^ character) * 16777619;
}

/* Reads a code object's names a character at a time, which spares the verifier a loop. */
struct names_reader {
    struct code_names names;
    struct py_span span;
    uint32_t left_bytes;
    uint32_t separators_left;
    struct object_prefix buffer;
};

/* Fetches the end of a str. */
static inline bool names_open(struct memory *memory, const struct layout *layout, remote_addr code,
                              uint32_t part, struct names_reader *reader)
{
    uint32_t argument = part - 2;
    remote_addr str = 0;
    if (part < 2) {
        str = memory_pointer(memory, code + (part ? layout->code_filename : layout->code_name));
    } else if (argument < (uint32_t)memory_pointer(memory, code + layout->code_arg_count)) {
        remote_addr names = memory_pointer(memory, code + layout->code_local_names);
        str = memory_pointer(memory, names + layout->tuple_items + 8 * (uint64_t)argument);
    }
    const struct py_span *span = &reader->span;
    reader->left_bytes = 0;
    /* Paths cannot be followed through the objects of 2.7, so none of its code may match. */
    if (!str || layout_has_byte_strings(layout) ||
        !span_read(memory, layout, true, str, &reader->buffer, &reader->span))
        return false;
    uint32_t size_bytes = HASHED_NAME_LENGTH * span->width;
    size_bytes = span->size_bytes < size_bytes ? span->size_bytes : size_bytes;
    if (!READ_PREFIX(memory, span->data + span->size_bytes - size_bytes, reader->buffer.words,
                     size_bytes))
        return false;
    reader->left_bytes = size_bytes;
    return true;
}

/* A name is hashed as far back as its last dot, and a path as far as its last slash but one. */
static inline void names_advance(struct memory *memory, const struct layout *layout,
                                 remote_addr code, uint32_t step, struct names_reader *reader)
{
    uint64_t part = WRAP(step / (HASHED_NAME_LENGTH + 1), 8);
    if (part >= CODE_NAME_PARTS)
        return;
    uint32_t *hash = (uint32_t *)&reader->names + part;
    bool is_path = hash == &reader->names.file;
    if (step % (HASHED_NAME_LENGTH + 1) == 0) {
        reader->separators_left = is_path;
        *hash = names_open(memory, layout, code, (uint32_t)part, reader);
    } else if (reader->left_bytes) {
        reader->left_bytes -= reader->span.width;
        const uint8_t *text = (const uint8_t *)reader->buffer.words;
        uint8_t character = text[WRAP(reader->left_bytes, sizeof(reader->buffer))];
        character = character == '\\' ? '/' : character;
        if (character == (is_path ? '/' : '.') && !reader->separators_left--)
            reader->left_bytes = 0;
        else
            *hash = name_hash_add(*hash, character);
    }
}

static inline bool rule_has_arguments(const struct rule *rule, uint32_t first, uint32_t second)
{
    return rule->names.arguments[0] == first &&
           (!rule->names.arguments[1] || rule->names.arguments[1] == second);
}

/* Returns `marks`, with rule `index` in them if it is the first of its sort to match. */
static inline uint32_t rule_match(const struct rules *rules, uint32_t index,
                                  const struct code_names *names, uint32_t marks)
{
    const struct rule *rule = &rules->of[WRAP(index, MAX_RULES)];
    const uint32_t *arguments = names->arguments;
    if (rule->names.function) {
        bool matches = rule->names.function == names->function &&
                       (!rule->names.file || rule->names.file == names->file);
        return matches && !(marks >> MARK_BITS) ? marks | index << MARK_BITS : marks;
    }
    bool matches =
        rule->names.arguments[0] && (rule_has_arguments(rule, arguments[0], arguments[1]) ||
                                     rule_has_arguments(rule, arguments[1], arguments[2]));
    return matches && !(uint8_t)marks ? marks | index : marks;
}
