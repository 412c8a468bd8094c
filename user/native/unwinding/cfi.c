#include "native/unwinding/cfi.h"

#include <dwarf.h>

static uint64_t unsigned_operand(struct cursor *program)
{
    return cursor_leb128(program, false);
}

static uint64_t signed_operand(struct cursor *program)
{
    return cursor_leb128(program, true);
}

static void set_saved(struct cfi_machine *machine, uint64_t reg, uint64_t offset)
{
    struct cfi_state *state = &machine->state;
    if (reg == machine->dialect.fp_register)
        state->rule.fp_offset = (int32_t)offset;
    if (reg == machine->dialect.ra_register) {
        state->rule.ra_offset = (int32_t)offset;
        state->is_root = state->ra_is_lost = false;
    }
}

static void restore(struct cfi_machine *machine, uint64_t reg)
{
    const struct unwind_rule *initial = &machine->initial.rule;
    bool is_fp = reg == machine->dialect.fp_register;
    set_saved(machine, reg, (uint64_t)(is_fp ? initial->fp_offset : initial->ra_offset));
}

static void set_cfa(struct cfi_state *state, uint64_t reg, uint64_t offset)
{
    state->cfa_register = reg;
    state->rule.cfa_offset = (int32_t)offset;
    state->rule.kind = RULE_NONE;
    state->rule.extra = 0;
    state->is_opaque = false;
}

static bool skip_if(struct cursor *code, const void *bytes, size_t size_bytes)
{
    struct cursor rest = *code;
    struct cursor head = cursor_take(&rest, size_bytes);
    if (head.failed || memcmp(head.at, bytes, size_bytes) != 0)
        return false;
    *code = rest;
    return true;
}

/* Compilers, linkers and OpenSSL's assembly use just two shapes between them. */
static void set_cfa_expression(struct cfi_machine *machine, struct cursor code)
{
    struct cfi_state *state = &machine->state;
    uint64_t reg = cursor_unsigned(&code, 1) - DW_OP_breg0;
    set_cfa(state, reg, signed_operand(&code));
    bool is_sp = reg == machine->dialect.sp_register;

    if (skip_if(&code, (uint8_t[]){DW_OP_deref}, 1)) {
        state->rule.kind = is_sp ? RULE_AT_SP : RULE_AT_FP;
        if (skip_if(&code, (uint8_t[]){DW_OP_plus_uconst}, 1))
            state->rule.extra = (uint16_t)unsigned_operand(&code);
    } else if (is_sp && skip_if(&code, (uint8_t[]){DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and}, 4)) {
        state->rule.kind = RULE_PLT;
        state->rule.extra = (uint16_t)(cursor_unsigned(&code, 1) - DW_OP_lit0);
        skip_if(&code, (uint8_t[]){DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus}, 4);
    }
    state->is_opaque = cursor_has_more(&code) || state->rule.kind == RULE_NONE;
}

static void set_expression(struct cfi_machine *machine, uint64_t reg, struct cursor code)
{
    uint8_t at_fp[] = {(uint8_t)(DW_OP_breg0 + machine->dialect.fp_register), 0};
    if (reg == machine->dialect.fp_register && skip_if(&code, at_fp, sizeof(at_fp)))
        machine->state.rule.fp_offset = FP_AT_FP;
    machine->state.ra_is_lost |= reg == machine->dialect.ra_register;
}

/* Instructions whose first operand is a register. Returns false for any other. */
static bool run_on_register(struct cfi_machine *machine, uint8_t operation, struct cursor *program)
{
    struct cfi_state *state = &machine->state;
    uint64_t factor = machine->dialect.data_factor;
    uint64_t reg = unsigned_operand(program);
    bool is_ra = reg == machine->dialect.ra_register;
    switch (operation) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        set_saved(machine, reg,
                  cursor_leb128(program, operation != DW_CFA_offset_extended) * factor);
        return true;
    case DW_CFA_restore_extended:
        restore(machine, reg);
        return true;
    case DW_CFA_undefined:
        state->is_root |= is_ra;
        return true;
    case DW_CFA_same_value:
        set_saved(machine, reg, 0);
        return true;
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        unsigned_operand(program);
        state->ra_is_lost |= is_ra;
        return true;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        set_expression(machine, reg, cursor_take(program, unsigned_operand(program)));
        return true;
    case DW_CFA_def_cfa:
        set_cfa(state, reg, unsigned_operand(program));
        return true;
    case DW_CFA_def_cfa_sf:
        set_cfa(state, reg, signed_operand(program) * factor);
        return true;
    case DW_CFA_def_cfa_register:
        set_cfa(state, reg, (uint64_t)state->rule.cfa_offset);
        return true;
    default:
        return false;
    }
}

static bool run_other(struct cfi_machine *machine, uint8_t operation, struct cursor *program)
{
    struct cfi_state *state = &machine->state;
    switch (operation) {
    case DW_CFA_nop:
    case DW_CFA_GNU_window_save: /* on arm64: the return address is signed from here on */
        return true;
    case DW_CFA_GNU_args_size:
        unsigned_operand(program);
        return true;
    case DW_CFA_remember_state:
        if (machine->remembered_count == CFI_REMEMBERED_STATES)
            return false;
        machine->remembered[machine->remembered_count++] = *state;
        return true;
    case DW_CFA_restore_state:
        if (machine->remembered_count == 0)
            return false;
        *state = machine->remembered[--machine->remembered_count];
        return true;
    case DW_CFA_def_cfa_offset:
        set_cfa(state, state->cfa_register, unsigned_operand(program));
        return true;
    case DW_CFA_def_cfa_offset_sf:
        set_cfa(state, state->cfa_register, signed_operand(program) * machine->dialect.data_factor);
        return true;
    case DW_CFA_def_cfa_expression:
        set_cfa_expression(machine, cursor_take(program, unsigned_operand(program)));
        return true;
    default:
        return run_on_register(machine, operation, program);
    }
}

uint64_t cfi_run(struct cfi_machine *machine, struct cursor *program)
{
    while (cursor_has_more(program)) {
        uint8_t operation = (uint8_t)cursor_unsigned(program, 1);
        uint8_t kind = operation & 0xc0;
        uint8_t low = operation & 0x3f;
        uint64_t advance = 0;
        if (kind == DW_CFA_advance_loc)
            advance = low;
        else if (kind == DW_CFA_offset)
            set_saved(machine, low, unsigned_operand(program) * machine->dialect.data_factor);
        else if (kind == DW_CFA_restore)
            restore(machine, low);
        else if (operation >= DW_CFA_advance_loc1 && operation <= DW_CFA_advance_loc4)
            advance = cursor_unsigned(program, 1U << (operation - DW_CFA_advance_loc1));
        else if (!run_other(machine, operation, program))
            cursor_take(program, UINT64_MAX);
        if (advance * machine->dialect.code_factor != 0)
            return advance * machine->dialect.code_factor;
    }
    machine->state.is_opaque |= program->failed;
    return 0;
}

struct unwind_rule cfi_rule(const struct cfi_machine *machine)
{
    const struct cfi_state *state = &machine->state;
    bool is_sp = state->cfa_register == machine->dialect.sp_register;
    if (state->is_root)
        return (struct unwind_rule){.kind = RULE_ROOT};
    if (state->is_opaque || state->ra_is_lost ||
        (!is_sp && state->cfa_register != machine->dialect.fp_register))
        return (struct unwind_rule){.kind = RULE_NONE};
    struct unwind_rule rule = state->rule;
    if (rule.kind == RULE_NONE)
        rule.kind = is_sp ? RULE_SP : RULE_FP;
    return rule;
}
