/* Keeps the static program from loading the host's libraries. They would bring the host's C library
 * with them, and two different ones in a process crash it. */

#include <nss.h>
#include <stddef.h>

/* The linker's --wrap sends every call of dlopen() and dlerror() here. */
void *__wrap_dlopen(const char *name, int flags)
{
    (void)name;
    (void)flags;
    return NULL;
}

const char *__wrap_dlerror(void)
{
    return "this is the static build of pybpfprof, which loads no libraries; use the glibc build";
}

/* Any other service in the host's nsswitch.conf is a library. */
__attribute__((constructor)) static void use_built_in_name_services(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
    __nss_configure_lookup("hosts", "files dns");
}
