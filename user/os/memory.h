/* A target's memory. Needs no libc, since the BPF programs include it and bring their own read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An address in the target. It is an integer so that nobody follows it by accident. */
typedef uint64_t remote_addr;

struct remote_range {
    remote_addr start;
    remote_addr end;
};

struct memory {
    bool (*read)(struct memory *self, remote_addr from, void *to, size_t size_bytes);
};

/* Reads all `size_bytes` or fails. */
bool memory_read(struct memory *memory, remote_addr from, void *to, size_t size_bytes);

/* Returns 0 for a pointer that cannot be read. */
static inline remote_addr memory_pointer(struct memory *memory, remote_addr at)
{
    remote_addr pointer = 0;
    return memory_read(memory, at, &pointer, sizeof(pointer)) ? pointer : 0;
}
