/* The full-screen part of os/terminal.h, in plain POSIX. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/containers.h"
#include "os/terminal.h"

static struct termios original;
static const char *enter_text, *leave_text;
static volatile sig_atomic_t is_taken, wants_suspension, was_continued;

static void put(const char *text)
{
    ssize_t written = write(STDOUT_FILENO, text, strlen(text));
    (void)written; /* a terminal that is gone needs no care */
}

static void enter_screen(void)
{
    struct termios keys = original;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_iflag &= ~(tcflag_t)IXON; /* Ctrl-S would block us, and the samples would pile up */
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VTIME] = 0;
    /* A background job stops here until it has the terminal again. */
    tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    is_taken = true;
    put(enter_text);
}

/* Safe in a signal handler. */
static void leave_screen(void)
{
    if (!is_taken)
        return;
    is_taken = false;
    put(leave_text);
    tcsetattr(STDIN_FILENO, TCSANOW, &original);
}

static void note_job_control(int number)
{
    if (number == SIGTSTP)
        wants_suspension = true;
    else
        was_continued = true;
}

static void leave_and_die(int number)
{
    leave_screen();
    signal(number, SIG_DFL);
    raise(number);
}

/* One that is ignored, or that has a handler, is left as it is. */
static void handle(int number, void (*handler)(int))
{
    struct sigaction before, action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
        sigaction(number, &action, NULL);
}

bool terminal_take_screen(const char *enter, const char *leave)
{
    static const int fatal[] = {SIGHUP, SIGINT,  SIGQUIT, SIGILL,  SIGABRT, SIGFPE,
                                SIGBUS, SIGSEGV, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    if (!terminal_window(stdout).takes_drawing || tcgetattr(STDIN_FILENO, &original) != 0)
        return false;
    enter_text = enter;
    leave_text = leave;
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        handle(fatal[i], leave_and_die);
    handle(SIGTSTP, note_job_control);
    handle(SIGCONT, note_job_control);
    atexit(leave_screen);
    enter_screen();
    return true;
}

static void suspend(void)
{
    wants_suspension = false;
    leave_screen();
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    handle(SIGTSTP, note_job_control);
    was_continued = true; /* an orphaned job is never stopped, and so gets no SIGCONT */
}

size_t terminal_read_keys(char *bytes, size_t size_bytes)
{
    if (wants_suspension)
        suspend();
    if (was_continued) {
        enter_screen();
        was_continued = false;
        bytes[0] = '\f';
        return 1;
    }
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, 0) != 1 || !(input.revents & POLLIN))
        return 0;
    ssize_t count = read(STDIN_FILENO, bytes, size_bytes);
    return count > 0 ? (size_t)count : 0;
}

void terminal_release_screen(void)
{
    if (!is_taken)
        return;
    fflush(stdout);
    leave_screen();
    signal(SIGTSTP, SIG_DFL);
}
