#include "capture/frames.h"

#include <string.h>

#include "base/containers.h"

enum {
    MAX_REMEMBERED = 1 << 14,
};

void packages_clear(struct packages *packages)
{
    shfree(packages->directories);
}

static bool is_package(struct packages *packages, struct process *process, const char *path,
                       size_t length)
{
    if (shlen(packages->directories) > MAX_REMEMBERED)
        packages_clear(packages);
    if (!packages->directories)
        sh_new_arena(packages->directories);

    AUTO(heap) char *marker = xformat("%.*s/__init__.py", (int)length, path);
    if (shgeti(packages->directories, marker) < 0) {
        bool exists = process_sees_file(process, marker);
        shput(packages->directories, marker, exists);
    }
    return shget(packages->directories, marker);
}

const char *packages_short_path(struct packages *packages, struct process *process,
                                const char *path)
{
    if (path[0] == '<')
        return path;
    for (size_t at = strlen(path); at-- > 0;)
        if (path[at] == '/' && !is_package(packages, process, path, at))
            return path + at + 1;
    return path;
}

struct frame function_frame(struct tables *tables, const struct function *function,
                            const char *short_path)
{
    if (!function->name)
        return tables_frame(tables, tables_add_marker(tables, MARKER_UNKNOWN));
    return (struct frame){
        .kind = FRAME_PYTHON,
        .name = tables_add_string(tables, function->name),
        .file = tables_add_string(tables, function->path ? short_path : MARKER_UNKNOWN),
        .path = tables_add_string(tables, function->path ? function->path : MARKER_UNKNOWN),
        .first_line = function->first_line,
    };
}
