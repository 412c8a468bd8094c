#include "capture/bpf/perf.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int perf_open_with_program(struct perf_event_attr attributes, int tid, int cpu, int program_fd)
{
    attributes.size = sizeof(attributes);
    attributes.disabled = 1;
    int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) == 0)
        return fd;
    int code = errno;
    close(fd);
    errno = code;
    return -1;
}
