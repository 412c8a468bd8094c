/* Gives each code object an identity, and sends its name, file and line table on first sight.
 *
 * An address is no identity: code objects die and others are born in their place, with their
 * strings at the old addresses too. Nor can the reading be left to user space, for by then the
 * object or its whole process may be gone. */

#include "bpf/code.h"

#include "bpf/bind.h"
#include "bpf/current.h"
#include "bpf/request.h"
#include "bpf/ring.h"

/* A cache of the ids already sent. An evicted one is merely sent again. The low bits of an id pick
 * its place, so an entry has the code's marks in their stead. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, uint32_t);
    __type(value, uint64_t);
    __uint(max_entries, 1);
} sent_codes SEC(".maps");

enum {
    PAGE_BYTES = 4096,
    UNREADABLE_HASH = 1,
    MARKS_MASK = (1 << 2 * MARK_BITS) - 1,
};

/* Adds `size_bytes` (HASHED_BYTES at most) of the object buffer to `hash`, from byte `at`. */
static inline uint64_t hash_words(struct scratch *scratch, uint32_t at, uint32_t size_bytes,
                                  uint64_t hash)
{
    const uint64_t *words = &scratch->builder.object.words[at % HASHED_BYTES / 8];
    for (uint32_t i = 0; i < HASHED_BYTES / 8; i++) {
        if (size_bytes < 8 * i + 8)
            return hash_mix(hash, words[i] & ((1ULL << size_bytes % 8 * 8) - 1));
        hash = hash_mix(hash, words[i]);
    }
    return hash;
}

__noinline uint64_t hash_buffer(struct scratch *scratch, uint32_t at, uint32_t size_bytes,
                                uint64_t hash)
{
    return BIND(scratch) ? hash_words(scratch, at, size_bytes, hash) : hash;
}

/* Adds as many of the `left_bytes` at `address` as the object buffer holds. It ends the longest
 * chain of calls, so it makes none. */
__noinline uint64_t hash_piece(struct scratch *scratch, uint64_t address, uint32_t left_bytes,
                               uint64_t hash)
{
    uint32_t size_bytes = left_bytes < HASHED_BYTES ? left_bytes : HASHED_BYTES;
    if (!BIND(scratch) ||
        !READ_PREFIX(CURRENT_MEMORY, address, scratch->builder.object.words, size_bytes))
        return hash;
    return hash_words(scratch, 0, size_bytes, hash);
}

/* Hashes the length and the contents of a str or a bytes object, as far as a record could carry
 * them. Most fit in one read. */
__noinline uint64_t hash_object(struct scratch *scratch, const struct layout *layout, int is_str,
                                uint64_t address)
{
    if (!BIND(scratch) || !BIND(layout))
        return UNREADABLE_HASH;
    uint64_t *words = scratch->builder.object.words;
    struct object_prefix *prefix = &scratch->builder.object.prefix;
    struct py_span span;
    bool read_ahead = address % PAGE_BYTES <= PAGE_BYTES - HASHED_BYTES;
    if (read_ahead ? !memory_read(CURRENT_MEMORY, address, words, HASHED_BYTES)
                   : !READ_PREFIX(CURRENT_MEMORY, address, prefix->words,
                                  span_prefix_bytes(layout, is_str)))
        return UNREADABLE_HASH;
    if (!span_parse(CURRENT_MEMORY, layout, is_str, address, prefix, &span))
        return UNREADABLE_HASH;

    uint64_t hash = hash_mix(scratch->builder.salt, span.size_bytes);
    uint64_t at = span.data - address;
    if (read_ahead && at < HASHED_BYTES && at % 8 == 0 && at + span.size_bytes <= HASHED_BYTES)
        return hash_buffer(scratch, at, span.size_bytes, hash);

    for (uint32_t done = 0; done < CODE_LINE_TABLE_BYTES && done < span.size_bytes;
         done += HASHED_BYTES)
        hash = hash_piece(scratch, span.data + done, span.size_bytes - done, hash);
    return hash;
}

static inline uint64_t code_id(struct scratch *scratch, const struct layout *layout)
{
    const struct code_header *header = &scratch->code.header;
    uint64_t id = hash_mix(scratch->builder.salt, scratch->code_scope);
    id = hash_mix(id, header->address);
    id = hash_mix(id, header->name);
    id = hash_mix(id, header->line_table);
    id = hash_mix(id, header->filename);
    id = hash_mix(id, (uint64_t)scratch->builder.interp_id << 32 | (uint32_t)header->first_line);
    if (header->version && scratch->builder.counters_hold)
        return hash_mix(id, header->version);

    /* Neighbouring frames mostly share a file, and within one walk nothing dies. */
    if (scratch->builder.hashed_filename != header->filename) {
        scratch->builder.hashed_filename = header->filename;
        scratch->builder.filename_hash = hash_object(scratch, layout, true, header->filename);
    }
    id = hash_mix(id, hash_object(scratch, layout, true, header->name));
    id = hash_mix(id, hash_object(scratch, layout, false, header->line_table));
    return hash_mix(id, scratch->builder.filename_hash);
}

/* Appends a part at `at` in the record, and returns where it ends. */
static inline uint64_t copy_part(struct scratch *scratch, const struct layout *layout, int part,
                                 remote_addr address, uint64_t at, const uint64_t limit_bytes)
{
    struct code_record *record = &scratch->code;
    struct py_span span;
    record->parts[part].width = record->parts[part].size_bytes = 0;
    if (!span_read(CURRENT_MEMORY, layout, part < 2, address, &scratch->builder.object.prefix,
                   &span))
        return at;
    uint64_t size_bytes = span.size_bytes;
    barrier_var(size_bytes);
    if (size_bytes > limit_bytes ||
        !memory_read(CURRENT_MEMORY, span.data, record->data + at, size_bytes))
        return at;
    record->parts[part].width = span.width;
    record->parts[part].size_bytes = size_bytes;
    return at + size_bytes;
}

/* Returns STACK_TAKEN or an enum loss_reason. */
__noinline int send_code(struct scratch *scratch, const struct runtime *runtime)
{
    if (!BIND(scratch) || !BIND(runtime))
        return LOSS_UNREADABLE;
    const struct layout *layout = &runtime->layout;
    struct code_record *record = &scratch->code;
    const struct code_header *header = &record->header;
    uint64_t at = copy_part(scratch, layout, 0, header->name, 0, CODE_NAME_BYTES);
    at = copy_part(scratch, layout, 1, header->filename, at, CODE_FILENAME_BYTES);
    at = copy_part(scratch, layout, 2, header->line_table, at, CODE_LINE_TABLE_BYTES);
    if (!is_own_runtime(scratch, runtime))
        return LOSS_NO_INTERPRETER;

    record->head = scratch->now;
    record->head.type = RECORD_CODE;
    bool whole = record->parts[0].width && record->parts[1].width && record->parts[2].width;
    return send(record, __builtin_offsetof(struct code_record, data) + at, !whole)
               ? STACK_TAKEN
               : LOSS_BUFFER_FULL;
}

__noinline int identify_code(struct scratch *scratch, const struct runtime *runtime,
                             struct code_slot *slot)
{
    if (!BIND(scratch) || !BIND(runtime) || !BIND(slot))
        return LOSS_UNREADABLE;
    const struct layout *layout = &runtime->layout;
    struct code_header *header = &scratch->code.header;
    if (!code_header_read(CURRENT_MEMORY, layout, scratch->walk.frame.code, &scratch->builder.code,
                          header))
        return scratch->walk.unchecked_cframe ? LOSS_BETWEEN_FRAMES : LOSS_UNREADABLE;

    uint64_t id = code_id(scratch, layout);
    uint32_t index = id & (settings.sent_code_slots - 1);
    uint64_t *sent = bpf_map_lookup_elem(&sent_codes, &index);
    if (!sent)
        return LOSS_UNREADABLE;
    uint64_t entry = *(volatile uint64_t *)sent;
    if ((entry ^ id) > MARKS_MASK) {
        scratch->code.id = id;
        int outcome = send_code(scratch, runtime);
        if (outcome != STACK_TAKEN)
            return outcome;
        *sent = entry = (id & ~(uint64_t)MARKS_MASK) |
                        (EXTRA(requests) ? mark_code(scratch, layout) & MARKS_MASK : 0);
    }
    *slot = (struct code_slot){.key = header->address ^ scratch->builder.stamp,
                               .id = id,
                               .start_bytes = header->start_bytes,
                               .size_bytes = header->size_bytes};
    if (EXTRA(requests))
        slot->start_bytes |= (uint32_t)(entry & MARKS_MASK) << SLOT_MARKS_SHIFT;
    return STACK_TAKEN;
}
