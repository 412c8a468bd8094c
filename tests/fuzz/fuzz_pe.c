/* PE images. An input is one as Windows has loaded it. */
#include "images.h"
#include "os/windows/pe.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct flat_memory flat = {{flat_read}, {data, data + size_bytes, false}};
    AUTO(image) struct image *image = pe_open(&flat.memory, FLAT_BASE, "python3.dll", 1);
    if (image)
        probe_image(image, &flat.memory);
    return 0;
}
