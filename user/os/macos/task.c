#include "os/macos/task.h"

#include "base/containers.h"

/* From <mach/mach_vm.h>, which only Apple's own SDK has. */
kern_return_t mach_vm_read_overwrite(vm_map_t task, mach_vm_address_t from, mach_vm_size_t size,
                                     mach_vm_address_t to, mach_vm_size_t *copied);

static bool read_memory(struct memory *memory, remote_addr from, void *to, size_t size_bytes)
{
    const struct task *task = (struct task *)memory;
    mach_vm_size_t copied = 0;
    return mach_vm_read_overwrite(task->port, from, size_bytes, (mach_vm_address_t)to, &copied) ==
               KERN_SUCCESS &&
           copied == size_bytes;
}

struct task *task_new(int pid)
{
    struct task *task = xalloc(sizeof(*task));
    *task = (struct task){.memory.read = read_memory, .pid = pid};
    return task;
}

static void release_threads(struct task *task)
{
    for (ptrdiff_t i = 0; i < hmlen(task->threads); i++)
        mach_port_deallocate(mach_task_self(), task->threads[i].port);
    hmfree(task->threads);
}

static void detach(struct task *task)
{
    release_threads(task);
    if (task->port != MACH_PORT_NULL)
        mach_port_deallocate(mach_task_self(), task->port);
    task->port = MACH_PORT_NULL;
}

void task_free(struct task *task)
{
    if (task)
        detach(task);
    free(task);
}

bool task_port_is_live(task_t port)
{
    int pid;
    return MACH_PORT_VALID(port) && pid_for_task(port, &pid) == KERN_SUCCESS;
}

bool task_attach(struct task *task)
{
    if (task_port_is_live(task->port))
        return true;
    detach(task);
    task_t port = MACH_PORT_NULL;
    if (task_for_pid(mach_task_self(), task->pid, &port) != KERN_SUCCESS || !MACH_PORT_VALID(port))
        return false;
    task->port = port;
    return true;
}

static bool identify(thread_act_t port, thread_identifier_info_data_t *out)
{
    mach_msg_type_number_t count = THREAD_IDENTIFIER_INFO_COUNT;
    return thread_info(port, THREAD_IDENTIFIER_INFO, (thread_info_t)out, &count) == KERN_SUCCESS;
}

void task_list_threads(struct task *task)
{
    release_threads(task);
    thread_act_array_t ports;
    mach_msg_type_number_t count;
    if (task_threads(task->port, &ports, &count) != KERN_SUCCESS)
        return;
    for (mach_msg_type_number_t i = 0; i < count; i++) {
        /* Ids count up from boot, so they fit until two billion threads have been started. */
        thread_identifier_info_data_t identity;
        if (identify(ports[i], &identity))
            hmputs(task->threads,
                   ((struct task_thread){(int)(identity.thread_id & INT32_MAX), ports[i]}));
        else
            mach_port_deallocate(mach_task_self(), ports[i]);
    }
    vm_deallocate(mach_task_self(), (vm_address_t)ports, count * sizeof(*ports));
}

remote_addr task_thread_storage(const struct task_thread *thread)
{
    thread_identifier_info_data_t identity;
    return identify(thread->port, &identity) ? identity.thread_handle : 0;
}
