/* Copies the bytecode at which a frame stands, while it stands there: the interpreter rewrites
 * instructions as it runs. Shared with the BPF programs, so it needs no libc. */
#pragma once

#include "cpython/walk.h"

enum {
    INSTRUCTION_WINDOW_UNITS = 47,
    EXTENDED_ARG = 144, /* wherever bytecode is an object of its own */
    MAX_EXTENDED_ARGS = 3,
};

/* Ends with the unit that the frame points at. cpython/opcodes.h makes sense of it. */
struct instruction_window {
    uint8_t count;
    bool from_start; /* the first unit is that of the code object */
    uint8_t units[INSTRUCTION_WINDOW_UNITS][CODE_UNIT_BYTES];
};

/* Where there are cframes, a frame that has called Python code rests on the last inline cache entry
 * of the instruction that did. Only what comes before tells that from an instruction. */
static inline bool frame_can_rest_on_cache(const struct layout *layout)
{
    return layout_has(layout->thread_cframe);
}

/* `offset_bytes` is from walk_locate(). */
static inline bool instruction_read(struct memory *memory, const struct layout *layout,
                                    const struct py_frame *frame, uint32_t offset_bytes,
                                    struct instruction_window *out)
{
    if (offset_bytes == OFFSET_NOT_STARTED)
        return false;
    out->count = 1;
    out->from_start = false;
    if (layout_has(layout->code_bytecode_object)) {
        remote_addr at = memory_pointer(memory, frame->code + layout->code_bytecode_object) +
                         layout->bytes_data + offset_bytes;
        /* The frame stays on the first prefix while the instruction itself runs. */
        for (int i = 0; i <= MAX_EXTENDED_ARGS; i++, at += CODE_UNIT_BYTES) {
            if (!memory_read(memory, at, out->units, CODE_UNIT_BYTES))
                return false;
            if (out->units[0][0] != EXTENDED_ARG)
                break;
        }
        return true;
    }
    if (frame_can_rest_on_cache(layout)) {
        uint32_t before = offset_bytes / CODE_UNIT_BYTES;
        out->from_start = before < INSTRUCTION_WINDOW_UNITS;
        out->count = out->from_start ? before + 1 : INSTRUCTION_WINDOW_UNITS;
    }
    uint64_t size_bytes = (uint64_t)out->count * CODE_UNIT_BYTES;
    return READ_PREFIX(memory, frame->instruction + CODE_UNIT_BYTES - size_bytes, out->units,
                       size_bytes);
}
