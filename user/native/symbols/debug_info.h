/* Lines and inlined functions, from DWARF. */
#pragma once

#include "native/symbols.h"
#include "native/symbols/files.h"

struct debug_info;

/* Returns NULL if `elf`, which must outlive the result, has no DWARF that the budget can pay for.
 */
struct debug_info *debug_info_open(const struct module_event *module, Elf *elf,
                                   struct symbols_budget *budget);
void debug_info_free(struct debug_info *info);

/* As symbols_find(). Every place has a path. */
struct source_place *debug_info_find(struct debug_info *info, uint32_t offset);
