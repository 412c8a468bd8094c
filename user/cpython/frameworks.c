#include "cpython/frameworks.h"

#include <assert.h>
#include <string.h>

#include "base/containers.h"
#include "cpython/user_label.h"

enum {
    MAX_ROW_PATHS = 5,
};

/* A path begins with a variable of the frame, with `$name` for a context variable, or with `@` for
 * the function's name. Then come `.attribute`, `[key]`, `[prefix*]`, `{key}` for one that is a
 * literal of the module, `?attribute` to go on only if that is None, `!attribute` only if it is
 * not, `,name` to go on from another variable, and `+N` for the raw word at that offset. A path
 * that does not fit the running release leads nowhere, and so gives no label. */
struct row {
    const char *file; /* with its folder */
    const char *function;
    const char *arguments[2];
    enum request_kind kind;
    unsigned flags;
    struct {
        enum request_field field;
        const char *path;
    } paths[MAX_ROW_PATHS + MAX_USER_LABELS];
};

/* clang-format off */
#define WSGI_PATHS(environ) {                                                                      \
    {REQUEST_IDENTITY, environ}, {REQUEST_METHOD, environ "[REQUEST_METHOD]"},                     \
    {REQUEST_SERIAL, environ "[REMOTE_PORT]"}, {REQUEST_OUTER_HANDLER, "@"}}
#define IS_MOUNTED {REQUEST_IS_MOUNTED, "scope{app_root_path}"}
#define DJANGO_ROUTE {REQUEST_ROUTE, "request.resolver_match.route"}

static const struct row rows[] = {
    /* A span that has ended was left in the context by an earlier request on the connection, and
     * one with no end time is not being recorded. */
    [RULE_CONTEXT] = {.flags = RULE_ALWAYS,
        .paths = {{REQUEST_SPAN, "$current_context[current-span*]?_end_time._context"}}},
    [RULE_HANDLER] = {.paths = {{REQUEST_HANDLER, "@"}}},
    /* These begin at a task group, of asyncio or of anyio. */
    [RULE_TASK_GROUP] = {.paths = {{REQUEST_WAITER, ".cancel_scope._host_task"},
                                   {REQUEST_WAITER, "._parent_task"}}},

    /* Applications, by the names that PEP 3333 and the ASGI specification give their arguments. */
    {.arguments = {"environ", "start_response"}, .kind = REQUEST_WSGI,
        .flags = RULE_APPLICATION | RULE_IF_UNOWNED, .paths = WSGI_PATHS("environ")},
    {.arguments = {"env", "start_response"}, .kind = REQUEST_WSGI,
        .flags = RULE_APPLICATION | RULE_IF_UNOWNED, .paths = WSGI_PATHS("env")},
    {.arguments = {"scope", "receive"}, .kind = REQUEST_ASGI,
        .flags = RULE_APPLICATION | RULE_IF_UNOWNED,
        .paths = {{REQUEST_IDENTITY, "scope"}, {REQUEST_METHOD, "scope[method]"},
                  {REQUEST_OUTER_HANDLER, "@"}}},

    /* gunicorn. The word is the end of a datetime, down to its microseconds. */
    {"workers/sync.py", "handle_request", .paths = {{REQUEST_SERIAL, "request_start+11"}}},
    {"workers/gthread.py", "handle_request", .paths = {{REQUEST_SERIAL, "request_start+11"}}},
    {"workers/base_async.py", "handle_request",
        .paths = {{REQUEST_SERIAL, "request_start+11"}, {REQUEST_IN_GREENLET, "@"}}},

    /* gevent. `close` is a method of the server, and the word is its `self`. */
    {"gevent/baseserver.py", "_handle_and_close_when_done",
        .paths = {{REQUEST_GREENLETS, "close+8.pool.greenlets"}, {REQUEST_IN_GREENLET, "@"}}},

    /* Thread pools: anyio's, and the one behind to_thread(), run_in_executor() and asgiref. */
    {"_backends/_asyncio.py", "run", .paths = {{REQUEST_WAITER, "future"}}},
    {"futures/thread.py", "run", .paths = {{REQUEST_WAITER, "self.future._done_callbacks"}}},

    /* Django. Under ASGI a view may run in a task or a thread of its own. */
    {"handlers/wsgi.py", "__call__", .flags = RULE_ROUTER, .paths = {DJANGO_ROUTE}},
    {"handlers/asgi.py", "handle", .flags = RULE_ROUTER, .paths = {DJANGO_ROUTE}},
    {"handlers/asgi.py", "__call__", .flags = RULE_ROUTER, .paths = {DJANGO_ROUTE}},
    {.arguments = {"request"}, .kind = REQUEST_HANDED, .flags = RULE_IF_UNOWNED,
        .paths = {{REQUEST_IDENTITY, "request.scope"}, {REQUEST_METHOD, "request.scope[method]"},
                  DJANGO_ROUTE}},

    /* Flask. Until Werkzeug's dispatcher has chosen an application, `script` is the raw path. */
    {"middleware/dispatcher.py", "__call__", .flags = RULE_EACH_FRAME,
        .paths = {{REQUEST_MOUNT, "app,script"}}},
    {"flask/app.py", "__call__", .flags = RULE_ROUTER},
    {"flask/app.py", "wsgi_app", .flags = RULE_ROUTER,
        .paths = {{REQUEST_ROUTE, "ctx.request.url_rule.rule"},
                  {REQUEST_ROUTE, "ctx._request.url_rule.rule"}}},

    /* Starlette and FastAPI. A mount adds its path as declared, where the scope has the raw one. */
    {"fastapi/applications.py", "__call__", .flags = RULE_ROUTER | RULE_EACH_FRAME},
    {"starlette/applications.py", "__call__", .flags = RULE_ROUTER | RULE_EACH_FRAME},
    {"starlette/routing.py", "__call__", .flags = RULE_ROUTER | RULE_EACH_FRAME},
    {"starlette/routing.py", "handle", .flags = RULE_EACH_FRAME,
        .paths = {{REQUEST_ROUTE, "self!endpoint.path"}, {REQUEST_MOUNT, "self.path"}, IS_MOUNTED}},
    {"fastapi/routing.py", "handle", .flags = RULE_EACH_FRAME,
        .paths = {{REQUEST_ROUTE, "effective_context!endpoint.path"}, IS_MOUNTED}},
    {"starlette/background.py", "__call__", .kind = REQUEST_ANSWERED},

    /* Celery */
    {"app/trace.py", "trace_task", .kind = REQUEST_JOB, .flags = RULE_IF_UNOWNED,
        .paths = {{REQUEST_IDENTITY, "uuid"}, {REQUEST_SERIAL, "uuid"}, {REQUEST_ROUTE, "name"}}},

    /* pytest */
    {"_pytest/runner.py", "runtestprotocol", .kind = REQUEST_JOB, .flags = RULE_IF_UNOWNED,
        .paths = {{REQUEST_IDENTITY, "item"}, {REQUEST_ROUTE, "item._nodeid"},
                  {REQUEST_ROUTE, "item._id._str_cache"}}},
};
/* clang-format on */

_Static_assert(COUNT_OF(rows) + MAX_USER_LABELS <= MAX_RULES, "raise MAX_RULES");

struct compiler {
    struct rules *rules;
    uint32_t path_count;
    uint32_t step_count;
};

static uint32_t name_hash(const char *name)
{
    uint32_t hash = 1;
    size_t length = name ? strlen(name) : 0;
    for (size_t i = 1; i <= MIN(length, HASHED_NAME_LENGTH); i++)
        hash = name_hash_add(hash, (uint8_t)name[length - i]);
    return length ? hash : 0;
}

static void add_step(struct compiler *compiler, enum step_kind kind, const char *name,
                     size_t length)
{
    assert(compiler->step_count < PATH_MAX_STEPS && length < PATH_NAME_BYTES);
    struct path_step *step = &compiler->rules->steps.of[compiler->step_count++];
    *step = (struct path_step){.kind = kind, .length = (uint32_t)length};
    if (kind == STEP_WORD)
        step->length = (uint32_t)strtoul(name, NULL, 10);
    else
        memcpy(step->name, name, length);
}

/* Adds the step that `text` begins with, and returns the rest. */
static const char *compile_step(struct compiler *compiler, const char *text)
{
    static const char signs[] = ",$@.?!+[{";
    static const enum step_kind kinds[] = {
        STEP_VARIABLE,   STEP_CONTEXT_VARIABLE, STEP_CODE_NAME, STEP_ATTRIBUTE,
        STEP_IF_NONE,    STEP_IF_SET,           STEP_WORD,      STEP_KEY,
        STEP_LITERAL_KEY};
    const char *sign = strchr(signs, *text);
    enum step_kind kind = sign ? kinds[sign - signs] : STEP_VARIABLE;
    text += sign != NULL;
    /* A context variable's name may have dots. It is then in brackets, as a key is. */
    bool has_brackets = kind == STEP_KEY || (kind == STEP_CONTEXT_VARIABLE && *text == '[');
    text += has_brackets && kind != STEP_KEY;
    bool has_braces = kind == STEP_LITERAL_KEY;
    size_t length = strcspn(text, has_brackets ? "]" : has_braces ? "}" : signs);
    bool is_prefix = kind == STEP_KEY && text[length - 1] == '*';
    add_step(compiler, is_prefix ? STEP_KEY_PREFIX : kind, text, length - is_prefix);
    return text + length + (has_brackets || has_braces);
}

static void compile_row(struct compiler *compiler, const struct row *row)
{
    struct rules *rules = compiler->rules;
    struct rule *rule = &rules->of[rules->count++];
    *rule = (struct rule){
        .names = {name_hash(row->function),
                  name_hash(row->file),
                  {name_hash(row->arguments[0]), name_hash(row->arguments[1])}},
        .kind = (uint8_t)row->kind,
        .flags = (uint8_t)row->flags,
        .first_path = (uint8_t)compiler->path_count,
    };
    for (size_t i = 0; i < COUNT_OF(row->paths); i++) {
        if (!row->paths[i].path)
            continue;
        assert(compiler->path_count < MAX_RULE_PATHS);
        rules->paths[compiler->path_count++] =
            (struct rule_path){(uint8_t)row->paths[i].field, (uint8_t)compiler->step_count};
        rule->path_count++;
        for (const char *text = row->paths[i].path; *text;)
            text = compile_step(compiler, text);
        add_step(compiler, STEP_END, "", 0);
    }
}

/* Labels of one function share a row, since a code object is marked with only one such. */
static struct row *row_of_function(struct row *table, size_t *count, const char *function)
{
    for (size_t i = COUNT_OF(rows); i < *count; i++)
        if (strcmp(table[i].function, function) == 0)
            return &table[i];
    table[*count] = (struct row){.function = function, .flags = RULE_ALWAYS};
    return &table[(*count)++];
}

struct error *frameworks_compile(const char *const labels[MAX_USER_LABELS], struct frameworks *out)
{
    memset(out, 0, sizeof(*out));
    struct row table[COUNT_OF(rows) + MAX_USER_LABELS];
    struct user_label parsed[MAX_USER_LABELS];
    size_t count = COUNT_OF(rows);
    memcpy(table, rows, sizeof(rows));
    for (uint32_t i = 0; i < MAX_USER_LABELS && labels[i]; i++) {
        struct user_label *label = &parsed[i];
        TRY(user_label_parse(labels[i], label));
        for (uint32_t earlier = 0; earlier < i; earlier++)
            if (strcmp(out->label_keys[earlier], label->key) == 0)
                return error_new(ERROR_USAGE, "the key %s is given twice", label->key);
        memcpy(out->label_keys[out->label_count++], label->key, sizeof(label->key));
        struct row *row = *label->function ? row_of_function(table, &count, label->function)
                                           : &table[RULE_CONTEXT];
        row->paths[MAX_ROW_PATHS + i].field = REQUEST_LABEL + i;
        row->paths[MAX_ROW_PATHS + i].path = label->path;
    }
    out->rules.has_user_labels = out->label_count;
    struct compiler compiler = {.rules = &out->rules};
    for (size_t i = 0; i < count; i++)
        compile_row(&compiler, &table[i]);
    return NULL;
}
