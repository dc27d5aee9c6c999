/*
 * What jitsymd needs to know of a processor: its registers, where a function can be probed, and
 * what its instructions refer to. Each architecture implements this in a folder beside this file.
 */
#pragma once

#include <elf.h>

#include "base/memory.h"
#include ARCH_CONSTANTS_HEADER

typedef VECTOR(uint64_t) address_list;

/* One function's instructions. The size is 0 if they could not be read. */
struct machine_code {
    uint8_t *bytes;
    size_t size;
    uint64_t address;
};

#define AUTO_MACHINE_CODE AUTO_FREE /* `bytes` comes first */

/*
 * Where to probe a function's entry: its start, or a later instruction that is cheaper to probe
 * and at which the first `arguments` arguments are as they were on entry. With `keeps_stack`, so
 * is the stack pointer.
 */
uint64_t arch_entry_site(const struct machine_code *function, unsigned arguments, bool keeps_stack);

/* A call or a jump to another function. It is cheap to probe, and has that one's arguments. */
struct call_site {
    uint64_t address;
    bool is_constant; /* the argument that was asked about is set to `value` just before */
    uint64_t value;
};

typedef VECTOR(struct call_site) call_site_list;

/* Appends the function's direct calls of `callee`. -EILSEQ unless all of it decodes. */
int arch_call_sites(const struct machine_code *function, uint64_t callee, unsigned argument,
                    call_site_list *sites);
/* Whether a probe on the first instruction is cheap, because the kernel need not single-step it. */
bool arch_is_emulated(const struct machine_code *code);
/* Whether the kernel can put a probe on the first instruction at all. */
bool arch_can_be_probed(const struct machine_code *code);
/* Whether one of its instructions begins at the address. */
bool arch_begins_instruction(const struct machine_code *function, uint64_t address);
/* Appends the function's return instructions. -EILSEQ unless all of it decodes. */
int arch_return_sites(const struct machine_code *function, address_list *sites);

/*
 * Appends the places in `code`, which is loaded at `address`, that look like a reference to
 * `target`. It is quick and decodes nothing, so arch_refers_to() has the last word.
 */
void arch_guess_references(const void *code, size_t size, uint64_t address, uint64_t target,
                           address_list *places);
/*
 * 1 if the function takes the address of `target`, loads from it, calls it or jumps to it; else 0,
 * or -EILSEQ if it cannot be decoded far enough to tell.
 */
int arch_refers_to(const struct machine_code *function, uint64_t target);

struct constant_store {
    uint64_t address, value;
};

typedef VECTOR(struct constant_store) constant_store_list;

/* Appends the function's stores of a 64-bit constant to a fixed address. */
int arch_constant_stores(const struct machine_code *function, constant_store_list *stores);

struct operand {
    uint64_t place; /* an address if `is_fixed`, else an offset from a register */
    bool is_fixed;
    uint8_t loaded; /* the bytes that are moved from there into a register, or 0 */
};

typedef VECTOR(struct operand) operand_list;

/* Appends the function's memory operands in order, as far as it decodes, less the stack's. */
void arch_memory_operands(const struct machine_code *function, operand_list *operands);

/* These return the DWARF number of a callee-saved register, or -ENOENT. */
/* The one that the prologue puts the first argument in. */
int arch_argument_register(const struct machine_code *function);
/* The one through which an interpreter first loads a 16-bit opcode, to jump by a table. */
int arch_dispatch_register(const struct machine_code *function);

/* An argument, where its function's prologue has stored that among its variables. */
struct spilled_argument {
    uint64_t from;              /* the address of the instruction after the store */
    uint32_t slot, locals_size; /* from the stack pointer */
};

/* False unless it is stored so, by a function that has no frame pointer. */
bool arch_spilled_argument(const struct machine_code *function, unsigned argument,
                           struct spilled_argument *ret);

/* Whether the code begins with a whole instruction that pushes. */
bool arch_is_push(const struct machine_code *code);
/*
 * Or with a jump through a pointer in its own file, or what leads up to one, as in a procedure
 * linkage table.
 */
bool arch_is_linkage_jump(const struct machine_code *code);

/* Whether the instruction that ends at `address` can be a call. */
bool arch_follows_call(const struct machine_code *code, uint64_t address);

/* An instruction that names an address by its distance. */
struct reference {
    uint64_t target;
    size_t field; /* where that distance is in the code */
};

typedef VECTOR(struct reference) reference_list;

/* Appends those whose target is outside the code. */
void arch_outward_references(const struct machine_code *code, reference_list *references);
/* Rewrites one, in code that has the same address as before, so that it names another target. */
void arch_move_reference(struct machine_code *code, const struct reference *reference,
                         uint64_t target);

/* `stack` is any address in a stack of the process, which tells how wide its addresses are. */
uint64_t arch_strip_signature(uint64_t return_address, uint64_t stack);
/*
 * Clears, among the registers of a perf sample, the one that holds a return address, if any does.
 */
void arch_clear_link_register(uint64_t mask, uint64_t *sampled);
/* From the registers of a perf sample, which has one for each bit of `mask`, to DWARF's order. */
void arch_take_registers(uint64_t mask, const uint64_t *sampled, uint64_t ret[ARCH_REGISTERS]);
