/* What the fuzz targets share. Each is one file, fuzz_NAME.c, with its inputs in corpus/NAME. */
#pragma once

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/containers.h"
#include "base/cursor.h"
#include "base/scope.h"
#include "base/text.h"
#include "os/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

/* For what the code promises, beyond not crashing. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s does not hold\n", __FILE__, __LINE__, #condition);          \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* Takes NULL too. */
static inline void require_text(const char *text)
{
    AUTO(heap) char *mended = text ? text_from_bytes(text, strlen(text)) : NULL;
    REQUIRE(!text || strcmp(text, mended) == 0);
}

static inline size_t rest_bytes(struct cursor input)
{
    return (size_t)(input.end - input.at);
}

/* Something to compare it with. */
static inline struct cursor first_part(struct cursor input)
{
    return cursor_take(&input, rest_bytes(input) * 3 / 4);
}

static inline void ignore_message(const char *message, void *context)
{
    (void)context;
    require_text(message);
}

/* A file that exists only in memory, and yet has a path. */
struct memory_file {
    int fd;
    char path[32];
};

static inline struct memory_file memory_file_new(const void *bytes, size_t size_bytes)
{
    struct memory_file file = {.fd = memfd_create("fuzz", 0)};
    REQUIRE(file.fd >= 0 && pwrite(file.fd, bytes, size_bytes, 0) == (ssize_t)size_bytes);
    snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
    return file;
}

static inline void memory_file_cleanup(struct memory_file *file)
{
    close(file->fd);
}

/* The input, lying at FLAT_BASE and padded with zeroes to FLAT_BYTES. */
struct flat_memory {
    struct memory memory;
    struct cursor bytes;
};

enum {
    FLAT_BASE = 0x10000,
    FLAT_BYTES = 0x10000,
};

static inline bool flat_read(struct memory *memory, remote_addr from, void *to, size_t size_bytes)
{
    struct cursor bytes = ((struct flat_memory *)memory)->bytes;
    uint64_t at = from - FLAT_BASE;
    if (at > FLAT_BYTES || size_bytes > FLAT_BYTES - at)
        return false;
    memset(to, 0, size_bytes);
    cursor_take(&bytes, at);
    memcpy(to, bytes.at, MIN(size_bytes, rest_bytes(bytes)));
    return true;
}
