/* os/image.h for Mach-O. It needs nothing of macOS, so it builds and is tested on any system.
 *
 * Everything is read from the process's memory, where dyld has mapped the symbol table too. That
 * holds the very slice of a universal file that runs, wherever the file is or was. */
#pragma once

#include "os/image.h"
#include "os/image_budget.h"

/* As process_visit_images(), given the address of dyld's `struct dyld_all_image_infos`. Returns
 * false if there is no list just now: dyld has yet to start, or is changing it. */
bool macho_visit_images(struct memory *memory, remote_addr all_image_infos, size_t least_data_bytes,
                        struct image_budget *budget,
                        bool (*visit)(const struct image *image, void *context), void *context);
