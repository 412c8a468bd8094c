#include "os/terminal.h"

#include <fcntl.h>
#include <io.h>

#include "os/windows/win32.h"

static UINT usual_code_page;

static HANDLE handle_of(FILE *stream)
{
    return (HANDLE)_get_osfhandle(fileno(stream));
}

static void restore_code_page(void)
{
    SetConsoleOutputCP(usual_code_page);
}

/* No file can take a stream's place here. What the streams need is to pass our bytes unchanged. */
void terminal_reserve_streams(void)
{
    FILE *streams[] = {stdin, stdout, stderr};
    for (size_t i = 0; i < ARRAYSIZE(streams); i++)
        if (!terminal_is_attached(streams[i]))
            _setmode(fileno(streams[i]), _O_BINARY);
    if (!terminal_is_attached(stdout) && !terminal_is_attached(stderr))
        return;
    usual_code_page = GetConsoleOutputCP();
    if (SetConsoleOutputCP(CP_UTF8))
        atexit(restore_code_page);
}

/* isatty() is true of NUL as well. */
bool terminal_is_attached(FILE *stream)
{
    DWORD mode;
    return GetConsoleMode(handle_of(stream), &mode);
}

struct terminal_window terminal_window(FILE *stream)
{
    HANDLE console = handle_of(stream);
    CONSOLE_SCREEN_BUFFER_INFO screen;
    DWORD mode;
    if (!GetConsoleMode(console, &mode) || !GetConsoleScreenBufferInfo(console, &screen))
        return (struct terminal_window){0};
    return (struct terminal_window){
        .takes_drawing = SetConsoleMode(console, mode | ENABLE_PROCESSED_OUTPUT |
                                                     ENABLE_VIRTUAL_TERMINAL_PROCESSING),
        .rows = screen.srWindow.Bottom - screen.srWindow.Top + 1,
        .columns = screen.srWindow.Right - screen.srWindow.Left + 1,
    };
}
