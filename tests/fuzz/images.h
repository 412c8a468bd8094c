/* Looks for CPython in an image of any kind: its symbols, its version and its debug offsets. */
#pragma once

#include "cpython/asyncio.h"
#include "cpython/runtime.h"
#include "fuzz.h"

/* For process_visit_images() and its kin. */
static inline bool probe_image(const struct image *image, void *memory)
{
    struct python python;
    AUTO(error) struct error *refusal = runtime_probe(memory, image, &python);
    require_text(refusal ? refusal->message : NULL);
    struct asyncio asyncio;
    asyncio_adopt(&asyncio, memory, image);
    AUTO(heap) char *path = text_printable(image_path(image));
    require_text(path);
    return true;
}
