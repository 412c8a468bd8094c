#include "os/memory.h"

bool memory_read(struct memory *memory, remote_addr from, void *to, size_t size_bytes)
{
    return size_bytes == 0 || memory->read(memory, from, to, size_bytes);
}
