#include "os/linux/proc.h"

#include <string.h>

enum {
    TASK_EXITING = 0x4, /* PF_EXITING */
};

static char *read_thread_entry(const struct process *process, int tid, const char *name)
{
    AUTO(heap) char *path = xformat("/proc/%d/task/%d/%s", process_pid(process), tid, name);
    AUTO(stream) FILE *file = fopen(path, "re");
    AUTO(heap) char *text = NULL;
    size_t capacity = 0;
    return file && getdelim(&text, &capacity, '\0', file) > 0 ? TAKE(text) : NULL;
}

bool process_has_thread(const struct process *process, int tid)
{
    AUTO(heap) char *stat = read_thread_entry(process, tid, "stat");
    /* The name may hold anything. After it come the state, five numbers and the flags. */
    const char *at = stat ? strrchr(stat, ')') : NULL;
    for (int i = 0; at && i < 7; i++)
        at = strchr(at + 1, ' ');
    return at && !(strtoul(at, NULL, 10) & TASK_EXITING);
}
