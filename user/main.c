#include "cli/command.h"
#include "os/terminal.h"

int main(int argc, char **argv)
{
    terminal_reserve_streams();
    return command_main(argc, argv);
}
