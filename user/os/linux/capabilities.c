#include "os/linux/capabilities.h"

#include <sys/syscall.h>

#include "os/linux/proc.h"

struct capabilities capabilities_get(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, halves);
    return (struct capabilities){(uint64_t)halves[1].effective << 32 | halves[0].effective,
                                 (uint64_t)halves[1].permitted << 32 | halves[0].permitted,
                                 (uint64_t)halves[1].inheritable << 32 | halves[0].inheritable};
}

bool capabilities_set(struct capabilities sets)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3];
    for (int i = 0; i < _LINUX_CAPABILITY_U32S_3; i++)
        halves[i] = (struct __user_cap_data_struct){(uint32_t)(sets.effective >> 32 * i),
                                                    (uint32_t)(sets.permitted >> 32 * i),
                                                    (uint32_t)(sets.inheritable >> 32 * i)};
    return syscall(SYS_capset, &header, halves) == 0;
}

bool holds_capability(int capability)
{
    return capabilities_get().effective >> capability & 1;
}

bool can_open_any_file(void)
{
    return capabilities_get().effective & READING_CAPABILITIES;
}
