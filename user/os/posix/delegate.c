#include "os/process.h"

/* A launcher calls exec. */
int process_delegate(const struct process *process)
{
    (void)process;
    return 0;
}
