/* A short cut through a walk (walk.h). Shared with the BPF programs, so it needs no libc.
 *
 * Most frames are ordinary: called from Python, under way, and already fetched along with the frame
 * that they called. A run yields just what walk_step() and walk_locate() would for those, with no
 * read and with its state in registers. It leaves any other frame to them:
 *
 *     if (run_begin(...)) {
 *         while (run_peek(..., &frame) && run_locate(..., the header of frame.code, &offset))
 *             run_advance(...);
 *         run_end(...);
 *     }
 */
#pragma once

#include "cpython/walk.h"

/* Places are offsets into the walk's window. */
struct run {
    uint64_t next;
    uint64_t last; /* of the frame last yielded; a run only goes down, so it has no cycle */
    uint64_t floor;
    uint64_t window_start;
    uint64_t unusual; /* bits of the word at `owner` that no ordinary frame has */
    uint64_t code;    /* these four are offsets into a frame */
    uint64_t previous;
    uint64_t instruction;
    uint64_t owner;
};

struct run_frame {
    remote_addr code;
    remote_addr caller;
    uint64_t instruction;
};

static inline uint64_t run_word_offset(uint32_t field)
{
    return field & (FRAME_PREFIX_BYTES - 8);
}

/* Keeps the run above `address`, if that lies ahead. */
static inline void run_stop_at(struct run *run, remote_addr address)
{
    uint64_t at = address - run->window_start;
    if (at <= run->next && at >= run->floor)
        run->floor = at + 1;
}

/* Call it after a step. The run will not yield the frame at `landmark`. */
static inline bool run_begin(const struct layout *layout, const struct walk *walk,
                             remote_addr landmark, struct run *run)
{
    uint32_t entry_flag =
        layout_has(layout->frame_is_entry) ? layout->frame_is_entry : layout->frame_owner;
    *run = (struct run){
        .next = walk->next - walk->window.start,
        .last = walk->window.end - walk->window.start - layout->frame_read_bytes + 1,
        .window_start = walk->window.start,
        .unusual = 0xffULL << layout->frame_owner % 8 * 8 | 0xffULL << entry_flag % 8 * 8,
        .code = run_word_offset(layout->frame_code),
        .previous = run_word_offset(layout->frame_previous),
        .instruction = run_word_offset(layout->frame_instr),
        .owner = run_word_offset(layout->frame_owner),
    };
    run_stop_at(run, landmark);
    run_stop_at(run, walk->lap_mark);
    return walk->window.end && entry_flag / 8 == layout->frame_owner / 8 && run->next < run->last;
}

static inline bool run_peek(const struct walk *walk, const struct run *run, struct run_frame *out)
{
    uint64_t at = run->next;
    if (at % 8 || at >= WALK_PAGE_BYTES || at >= run->last || at < run->floor)
        return false;
    __asm__ volatile(""
                     : "+r"(at)); /* the verifier needs the mask, which the compiler would drop */
    at &= WALK_PAGE_BYTES - 8;
    const char *frame = (const char *)walk->words + at;
    out->code = *(const uint64_t *)(frame + run->code) & ~(uint64_t)7;
    out->caller = *(const uint64_t *)(frame + run->previous);
    out->instruction = *(const uint64_t *)(frame + run->instruction);
    return !(*(const uint64_t *)(frame + run->owner) & run->unusual);
}

static inline bool run_locate(uint32_t code_bytecode, const struct run_frame *frame,
                              uint32_t start_bytes, uint32_t size_bytes, uint32_t *offset_bytes)
{
    uint64_t offset = frame->instruction - frame->code - code_bytecode;
    *offset_bytes = (uint32_t)offset;
    return offset >= start_bytes && offset < size_bytes;
}

static inline void run_advance(struct run *run, const struct run_frame *frame)
{
    run->last = run->next;
    run->next = frame->caller - run->window_start;
}

/* `count` is how often the run has advanced. Afterwards walk->frame is no longer the last frame. */
static inline void run_end(const struct run *run, uint32_t count, struct walk *walk)
{
    if (!count)
        return;
    walk->next = run->window_start + run->next;
    walk->last_code_frame = run->window_start + run->last;
    walk->frame.is_entry = false;
    if ((walk->steps ^ (walk->steps + count)) > walk->steps) /* it has passed a power of two */
        walk->lap_mark = walk->last_code_frame;
    walk->steps += count;
}
