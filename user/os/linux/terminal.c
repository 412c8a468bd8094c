#include "os/terminal.h"

#include <unistd.h>

bool terminal_is_attached(FILE *stream)
{
    return isatty(fileno(stream));
}
