#include "os/waits.h"

#include <fcntl.h>
#include <sys/syscall.h>

enum wait_kind system_call_wait(const struct system_call *call)
{
    switch (call->number) {
    case SYS_futex:
        return WAIT_ADDRESS;

    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
#ifdef SYS_pause
    case SYS_pause:
#endif
        return WAIT_SLEEP;

    /* With no descriptors these are sleeps: time.sleep() was one of them up to 3.10. */
    case SYS_pselect6:
#ifdef SYS_select
    case SYS_select:
#endif
        return (int32_t)call->arguments[0] == 0 ? WAIT_SLEEP : WAIT_IO;
    case SYS_ppoll:
#ifdef SYS_poll
    case SYS_poll:
#endif
        return (uint32_t)call->arguments[1] == 0 ? WAIT_SLEEP : WAIT_IO;

    case SYS_fcntl: {
        int32_t command = (int32_t)call->arguments[1];
        return command == F_SETLKW || command == F_OFD_SETLKW ? WAIT_LOCK : WAIT_IO;
    }
    case SYS_flock:
    case SYS_semop:
    case SYS_semtimedop:
    /* These queue for the lock on the address space. */
    case SYS_brk:
    case SYS_madvise:
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_munmap:
        return WAIT_LOCK;

    case SYS_restart_syscall: /* some call that a stop interrupted, and the kernel does not say
                                 which */
        return WAIT_UNKNOWN;
    default:
        return call->number < 0 ? WAIT_UNKNOWN : WAIT_IO;
    }
}
