/* --requests: which request a stack serves. */
#pragma once

#include "bpf/maps.h"

static inline const struct rules *find_rules(void)
{
    uint32_t key = 0;
    return bpf_map_lookup_elem(&request_rules, &key);
}

/* Returns the marks (cpython/rules.h) of the code object in scratch->code.header. */
int mark_code(struct scratch *scratch, const struct layout *layout);

/* Notes scratch->walk.frame, whose code has `marks`. */
int note_frame(struct scratch *scratch, uint32_t marks);

/* Call it once a request that was read has been sent. `is_taken_up` says that user space is sure to
 * follow the request from now on. */
int note_route(struct scratch *scratch, int is_taken_up);

/* Reads the request of the noted frames, which run in `context`, into scratch->request.record. It
 * leaves out a route that user space has. Returns false if it could not be read to the end. */
int read_request(struct scratch *scratch, const struct layout *layout, uint64_t context);

/* Returns the task that owns a task group, or 0. It overwrites the noted frames and the request. */
uint64_t read_group_owner(struct scratch *scratch, const struct layout *layout, uint64_t group);

/* Tells user space what the current thread serves. Call it after take_stack() has ended as
 * `outcome`, or with LOSS_NO_PYTHON_FRAMES for a thread that has no state. Returns whether
 * scratch->request.record has been filled in, and user space told. */
int send_request(struct scratch *scratch, const struct runtime *runtime, struct thread_ctx *ctx,
                 int outcome);

/* As send_request(), with no walk, for a task whose ASGI request and route user space has. The
 * record has no labels. Returns false for any other thread, or where the user asked for labels,
 * which a request may get at any time. */
int repeat_request(struct scratch *scratch, const struct layout *layout, struct thread_ctx *ctx);

/* A request neither begins nor ends while its thread is off the CPU. */
static inline void request_leave_cpu(struct thread_ctx *ctx, uint64_t now_ns)
{
    if (ctx->request.unseen_since_ns == now_ns)
        ctx->request.unseen_since_ns = 0;
}

static inline void request_enter_cpu(struct thread_ctx *ctx, uint64_t now_ns)
{
    if (!ctx->request.unseen_since_ns)
        ctx->request.unseen_since_ns = now_ns;
}
