#include "os/linux/facts.h"

#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"
#include "os/linux/proc.h"

enum {
    MAX_ENVIRONMENT_BYTES = 1 << 20, /* Kubernetes adds several variables for each service */
};

char *facts_host_name(void)
{
    struct utsname system = {0};
    uname(&system);
    return text_from_bytes(system.nodename, strlen(system.nodename));
}

char *facts_machine(void)
{
    struct utsname system = {0};
    uname(&system);
    return text_from_bytes(system.machine, strlen(system.machine));
}

char *facts_environment(int pid)
{
    AUTO(heap) char *path = xformat("/proc/%d/environ", pid);
    AUTO(stream) FILE *file = fopen(path, "re");
    char *environment = NULL, chunk[BUFSIZ];
    for (size_t count; file && arrlen(environment) < MAX_ENVIRONMENT_BYTES &&
                       (count = fread(chunk, 1, sizeof(chunk), file));)
        memcpy(arraddnptr(environment, count), chunk, count);
    if (environment)
        arrput(environment, '\0');
    return environment;
}

uint64_t facts_own_cpu_ns(void)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec;
}

uint64_t facts_own_resident_bytes(void)
{
    long long kib = proc_status_number(getpid(), "VmRSS");
    return (uint64_t)MAX(kib, 0) << 10;
}

void facts_random(void *bytes, size_t size_bytes)
{
    syscall(SYS_getrandom, bytes, size_bytes, 0);
}
