/* Mach-O images. An input is a macOS process's memory, which starts with dyld's list. */
#include "images.h"
#include "os/macos/macho.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct flat_memory flat = {{flat_read}, {data, data + size_bytes, false}};
    struct image_budget budget = {0};
    image_budget_begin(&budget);
    macho_visit_images(&flat.memory, FLAT_BASE, 1, &budget, probe_image, &flat.memory);
    return 0;
}
