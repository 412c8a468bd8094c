#include "os/posix/invoker.h"

#include <ctype.h>
#include <grp.h>
#include <pwd.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

static bool id_from_environment(const char *name, uint32_t *out)
{
    const char *text = getenv(name);
    if (!text || !isdigit((unsigned char)*text))
        return false;
    char *end = NULL;
    unsigned long long id = strtoull(text, &end, 10);
    *out = (uint32_t)id;
    /* To fchown(), the largest id means "leave it as it is". */
    return *end == '\0' && id < UINT32_MAX;
}

bool invoker_find(struct invoker *out)
{
    return getuid() == 0 && id_from_environment("SUDO_UID", &out->uid) && out->uid != 0 &&
           id_from_environment("SUDO_GID", &out->gid);
}

bool invoker_become(struct invoker invoker)
{
    const struct passwd *account = getpwuid(invoker.uid);
    if (account) {
        setenv("HOME", account->pw_dir, 1);
        setenv("USER", account->pw_name, 1);
        setenv("LOGNAME", account->pw_name, 1);
    }
    unsetenv("SUDO_UID");
    unsetenv("SUDO_GID");
    unsetenv("SUDO_USER");
    unsetenv("SUDO_COMMAND");

    int status = account ? initgroups(account->pw_name, invoker.gid) : setgroups(0, NULL);
    return status == 0 && setgid(invoker.gid) == 0 && setuid(invoker.uid) == 0;
}
