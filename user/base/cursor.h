/* Reads foreign bytes. Past the end it gives zeroes and sets `failed`, so callers check once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

static inline bool cursor_has_more(const struct cursor *cursor)
{
    return cursor->at < cursor->end;
}

/* Splits off the next `size_bytes`. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size_bytes)
{
    const uint8_t *start = cursor->at;
    bool fits = size_bytes <= (uint64_t)(cursor->end - start);
    cursor->at = fits ? start + size_bytes : cursor->end;
    cursor->failed |= !fits;
    return (struct cursor){start, fits ? cursor->at : start, !fits};
}

static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size_bytes)
{
    uint64_t value = 0;
    struct cursor bytes = cursor_take(cursor, size_bytes);
    if (!bytes.failed)
        memcpy(&value, bytes.at, size_bytes);
    return value;
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 63; shift += 7) {
        uint64_t byte = cursor_unsigned(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && byte & 0x40 ? value | ~0ULL << (shift + 7) : value;
    }
    cursor->failed = true;
    return 0;
}
