#include "os/signals.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t first_request = STOP_NONE;

static void note_request(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (first_request != STOP_NONE)
        return;
    if (number != SIGINT)
        first_request = STOP_TERMINATE;
    else
        first_request = info->si_code == SI_KERNEL ? STOP_KEYBOARD : STOP_INTERRUPT;
}

void signals_catch(void)
{
    /* SA_RESTART keeps a write whole. Waits with a timeout return early all the same. */
    struct sigaction action = {.sa_sigaction = note_request, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);

    struct sigaction inherited;
    sigaction(SIGHUP, NULL, &inherited);
    if (inherited.sa_handler != SIG_IGN) /* as under nohup */
        sigaction(SIGHUP, &action, NULL);

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Were it inherited as ignored, the kernel would reap a launched command and drop its status.
     */
    signal(SIGCHLD, SIG_DFL);
}

enum stop_request signals_stop_request(void)
{
    return first_request;
}
