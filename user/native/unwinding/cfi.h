/* Runs DWARF's call frame instructions, following only the CFA, the frame pointer and the return
 * address. */
#pragma once

#include "base/cursor.h"
#include "native/unwind.h"

/* What a common information entry says of the functions that share it. */
struct cfi_dialect {
    uint64_t code_factor;
    uint64_t data_factor; /* negative, as a rule: arithmetic wraps */
    uint64_t ra_register;
    uint64_t fp_register;
    uint64_t sp_register;
};

struct cfi_state {
    uint64_t cfa_register;
    struct unwind_rule rule; /* `kind` is RULE_NONE while the CFA is a register and an offset */
    bool is_root;
    bool is_opaque; /* the CFA is an expression that we do not know */
    bool ra_is_lost;
};

enum {
    CFI_REMEMBERED_STATES = 8,
};

struct cfi_machine {
    struct cfi_dialect dialect;
    struct cfi_state initial;
    struct cfi_state state;
    struct cfi_state remembered[CFI_REMEMBERED_STATES];
    unsigned remembered_count;
};

/* Runs up to the next instruction that moves on in the code, and returns by how many bytes; 0 at
 * the end. The state then holds for those bytes. */
uint64_t cfi_run(struct cfi_machine *machine, struct cursor *program);

struct unwind_rule cfi_rule(const struct cfi_machine *machine);
