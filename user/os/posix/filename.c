#include "os/filename.h"

bool filename_is_separator(char character)
{
    return character == '/';
}
