#include "os/terminal.h"

#include <fcntl.h>
#include <unistd.h>

void terminal_reserve_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC); /* takes the lowest free number, and refuses writes */
}

bool terminal_is_attached(FILE *stream)
{
    return isatty(fileno(stream));
}
