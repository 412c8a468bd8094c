#include "os/windows/win32.h"

#include <stdio.h>
#include <string.h>

const char *win32_cause(DWORD code)
{
    static char text[1024];
    DWORD flags =
        FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    DWORD length = FormatMessageA(flags, NULL, code, 0, text, sizeof(text), NULL);
    if (!length)
        snprintf(text, sizeof(text), "error %lu", code);
    while (length && strchr(". \r\n", text[length - 1]))
        text[--length] = '\0';
    return text;
}
