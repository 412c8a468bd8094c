#include <dirent.h>

#include "base/containers.h"
#include "os/linux/proc.h"

struct kin {
    int pid;
    int parent;
};

/* The `children` files would be quicker, but not every kernel has them. */
static struct kin *list_processes(void)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return NULL;
    struct kin *all = NULL;
    for (struct dirent *entry; (entry = readdir(proc));) {
        int pid = (int)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            arrput(all, ((struct kin){pid, (int)proc_status_number(pid, "PPid", 10)}));
    }
    closedir(proc);
    return all;
}

int *process_descendants(const struct process *process)
{
    AUTO(array) struct kin *all = list_processes();
    int *found = NULL;
    for (ptrdiff_t next = -1; next < arrlen(found); next++) {
        int parent = next < 0 ? process_pid(process) : found[next];
        for (ptrdiff_t i = 0; i < arrlen(all); i++) {
            if (all[i].parent != parent || all[i].pid == process_pid(process))
                continue;
            arrput(found, all[i].pid);
        }
    }
    return found;
}
