/* os/image.h for PE images, read from the target's memory, where an offset is an address. It makes
 * no system call, so it builds and is tested on any system. */
#pragma once

#include "base/scope.h"
#include "os/image.h"

/* Returns NULL unless a 64-bit image with at least `least_data_bytes` of initialised data is loaded
 * at `base`. The image refers to `path`. */
struct image *pe_open(struct memory *memory, remote_addr base, const char *path,
                      size_t least_data_bytes);

void image_free(struct image *image);
DEFINE_AUTO(image)
