/* The part of arch.h that decodes functions in files, with Capstone. */
#include <capstone/capstone.h>
#include <pthread.h>

#include "arch/arch.h"

#define ENTRY_INSTRUCTIONS_MAX 8

/* A function, decoded one instruction after another from its start. */
struct decoder {
    csh handle;
    cs_insn *instruction;
    const uint8_t *next;
    size_t left;
    uint64_t address;
};

/* Capstone 4 sorts its tables on first use, without a lock. */
static pthread_mutex_t capstone_lock = PTHREAD_MUTEX_INITIALIZER;

static void decoder_close(struct decoder *decoder)
{
    if (decoder->instruction) {
        cs_free(decoder->instruction, 1);
        cs_close(&decoder->handle);
        pthread_mutex_unlock(&capstone_lock);
    }
}

static int decoder_open(struct decoder *decoder, const struct machine_code *function)
{
    if (function->size == 0)
        return -EILSEQ;
    decoder->next = function->bytes;
    decoder->left = function->size;
    decoder->address = function->address;
    pthread_mutex_lock(&capstone_lock);
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder->handle) != CS_ERR_OK) {
        pthread_mutex_unlock(&capstone_lock);
        return -EILSEQ;
    }
    cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON);
    decoder->instruction = must_have(cs_malloc(decoder->handle));
    return 0;
}

static const cs_insn *decoder_next(struct decoder *decoder)
{
    return cs_disasm_iter(decoder->handle, &decoder->next, &decoder->left, &decoder->address,
                          decoder->instruction)
               ? decoder->instruction
               : NULL;
}

/* Where a relative call or jump goes; otherwise 0. */
static uint64_t branch_target(const struct decoder *decoder)
{
    const cs_insn *instruction = decoder->instruction;
    const cs_x86_op *operand = &instruction->detail->x86.operands[0];
    bool branches = cs_insn_group(decoder->handle, instruction, CS_GRP_JUMP) ||
                    cs_insn_group(decoder->handle, instruction, CS_GRP_CALL);

    return branches && operand->type == X86_OP_IMM ? operand->imm : 0;
}

/* The kernel emulates these. Any other it single-steps, at ten times the cost. */
static bool is_emulated(const struct decoder *decoder)
{
    const cs_insn *instruction = decoder->instruction;

    return branch_target(decoder) || (instruction->id == X86_INS_PUSH &&
                                      instruction->detail->x86.operands[0].type == X86_OP_REG);
}

bool arch_is_emulated(const struct machine_code *code)
{
    CLEANUP(decoder_close) struct decoder decoder = {};

    return decoder_open(&decoder, code) == 0 && decoder_next(&decoder) && is_emulated(&decoder);
}

/* Which argument a register holds, whole or in its lower half; ARCH_ARGUMENTS if none. */
static unsigned argument_in(x86_reg name)
{
    static const x86_reg names[ARCH_ARGUMENTS][2] = {
        {X86_REG_RDI, X86_REG_EDI}, {X86_REG_RSI, X86_REG_ESI}, {X86_REG_RDX, X86_REG_EDX},
        {X86_REG_RCX, X86_REG_ECX}, {X86_REG_R8, X86_REG_R8D},  {X86_REG_R9, X86_REG_R9D}};
    unsigned number = 0;

    while (number < ARCH_ARGUMENTS && names[number][0] != name && names[number][1] != name)
        number++;
    return number;
}

static x86_reg destination_of(const cs_insn *instruction)
{
    const cs_x86 *x86 = &instruction->detail->x86;

    return x86->op_count && x86->operands[0].type == X86_OP_REG ? x86->operands[0].reg
                                                                : X86_REG_INVALID;
}

static bool keeps_arguments(const cs_insn *instruction, unsigned arguments)
{
    x86_reg written = destination_of(instruction);

    switch (instruction->id) {
    case X86_INS_ENDBR64:
    case X86_INS_NOP:
    case X86_INS_CMP:
    case X86_INS_TEST:
        return true;
    case X86_INS_MOV:
    case X86_INS_MOVSXD:
    case X86_INS_MOVZX:
    case X86_INS_LEA:
        return written == X86_REG_RAX || written == X86_REG_EAX || written == X86_REG_R10 ||
               written == X86_REG_R11 ||
               (argument_in(written) >= arguments && argument_in(written) < ARCH_ARGUMENTS);
    default:
        return false;
    }
}

uint64_t arch_entry_site(const struct machine_code *function, unsigned arguments)
{
    CLEANUP(decoder_close) struct decoder decoder = {};
    uint64_t site = 0;

    if (decoder_open(&decoder, function) < 0)
        return function->address;
    for (int i = 0; !site && i < ENTRY_INSTRUCTIONS_MAX && decoder_next(&decoder); i++) {
        if (is_emulated(&decoder))
            site = decoder.instruction->address;
        else if (!keeps_arguments(decoder.instruction, arguments))
            break;
    }
    if (site <= function->address)
        return function->address;

    /* A jump to the site, or to just before it, would fire the probe with other arguments. */
    do {
        uint64_t target = branch_target(&decoder);

        if (target > function->address && target <= site)
            return function->address;
    } while (decoder_next(&decoder));
    return decoder.left ? function->address : site;
}

int arch_call_sites(const struct machine_code *function, uint64_t callee, unsigned argument,
                    call_site_list *sites)
{
    CLEANUP(decoder_close) struct decoder decoder = {};
    AUTO_VECTOR address_list targets = {};
    struct call_site next = {};
    size_t before = sites->count;
    int r = decoder_open(&decoder, function);

    if (r < 0)
        return r;
    for (const cs_insn *instruction; (instruction = decoder_next(&decoder));) {
        const cs_x86_op *source = &instruction->detail->x86.operands[1];

        next.address = instruction->address;
        if (branch_target(&decoder) == callee)
            VECTOR_PUSH(sites, next);
        else if (branch_target(&decoder))
            VECTOR_PUSH(&targets, branch_target(&decoder));
        next.is_constant = instruction->id == X86_INS_MOV && source->type == X86_OP_IMM &&
                           argument_in(destination_of(instruction)) == argument;
        next.value = source->imm;
    }
    /* A jump straight to the call may bring another value. */
    for (size_t i = before; i < sites->count; i++)
        VECTOR_FOREACH (target, &targets)
            sites->items[i].is_constant &= *target != sites->items[i].address;
    return decoder.left ? -EILSEQ : 0;
}

int arch_return_sites(const struct machine_code *function, address_list *sites)
{
    CLEANUP(decoder_close) struct decoder decoder = {};
    size_t before = sites->count;
    int r = decoder_open(&decoder, function);

    if (r < 0)
        return r;
    for (const cs_insn *instruction; (instruction = decoder_next(&decoder));)
        if (instruction->id == X86_INS_RET)
            VECTOR_PUSH(sites, instruction->address);
    if (decoder.left == 0)
        return 0;
    sites->count = before;
    return -EILSEQ;
}

void arch_guess_references(const void *code, size_t size, uint64_t address, uint64_t target,
                           address_list *places)
{
    uint32_t distance;

    /* A displacement counts from the end of its instruction, in which it nearly always is last. */
    for (size_t at = 0; at + sizeof(distance) <= size; at++) {
        memcpy(&distance, (const char *)code + at, sizeof(distance));
        if (distance == (uint32_t)(target - address - at - sizeof(distance)))
            VECTOR_PUSH(places, address + at);
    }
}

int arch_refers_to(const struct machine_code *function, uint64_t target)
{
    CLEANUP(decoder_close) struct decoder decoder = {};
    int r = decoder_open(&decoder, function);

    if (r < 0)
        return r;
    for (const cs_insn *instruction; (instruction = decoder_next(&decoder));) {
        const cs_x86 *x86 = &instruction->detail->x86;

        if (branch_target(&decoder) == target)
            return 1;
        for (const cs_x86_op *op = x86->operands; op < x86->operands + x86->op_count; op++)
            if (op->type == X86_OP_MEM && op->mem.base == X86_REG_RIP &&
                decoder.address + op->mem.disp == target)
                return 1;
    }
    return decoder.left ? -EILSEQ : 0;
}

int arch_constant_stores(const struct machine_code *function, constant_store_list *stores)
{
    CLEANUP(decoder_close) struct decoder decoder = {};
    int r = decoder_open(&decoder, function);

    if (r < 0)
        return r;
    for (const cs_insn *instruction; (instruction = decoder_next(&decoder));) {
        const cs_x86_op *to = &instruction->detail->x86.operands[0], *from = to + 1;

        if (instruction->id == X86_INS_MOV && to->type == X86_OP_MEM &&
            to->mem.base == X86_REG_RIP && to->size == sizeof(uint64_t) && from->type == X86_OP_IMM)
            VECTOR_PUSH(stores, (struct constant_store){decoder.address + to->mem.disp, from->imm});
    }
    return decoder.left ? -EILSEQ : 0;
}

void arch_memory_operands(const struct machine_code *function, operand_list *operands)
{
    CLEANUP(decoder_close) struct decoder decoder = {};

    if (decoder_open(&decoder, function) < 0)
        return;
    for (const cs_insn *instruction; (instruction = decoder_next(&decoder));) {
        const cs_x86 *x86 = &instruction->detail->x86;
        bool moves = instruction->id == X86_INS_MOV || instruction->id == X86_INS_MOVZX;

        for (const cs_x86_op *op = x86->operands; op < x86->operands + x86->op_count; op++) {
            if (op->type != X86_OP_MEM || op->mem.base == X86_REG_RSP)
                continue;

            bool is_fixed = op->mem.base == X86_REG_RIP;

            VECTOR_PUSH(operands,
                        (struct operand){op->mem.disp + (is_fixed ? decoder.address : 0), is_fixed,
                                         moves && op > x86->operands ? op->size : 0});
        }
    }
}

static int callee_saved_number(x86_reg name)
{
    static const x86_reg names[] = {[3] = X86_REG_RBX, [6] = X86_REG_RBP, [12] = X86_REG_R12,
                                    X86_REG_R13,       X86_REG_R14,       X86_REG_R15};

    for (size_t number = 0; name && number < ARRAY_SIZE(names); number++)
        if (names[number] == name)
            return (int)number;
    return -ENOENT;
}

int arch_argument_register(const struct machine_code *function)
{
    CLEANUP(decoder_close) struct decoder decoder = {};

    if (decoder_open(&decoder, function) < 0)
        return -ENOENT;
    while (decoder_next(&decoder) && !branch_target(&decoder)) {
        const cs_x86_op *to = &decoder.instruction->detail->x86.operands[0], *from = to + 1;

        if (decoder.instruction->id == X86_INS_MOV && to->type == X86_OP_REG &&
            from->type == X86_OP_REG && from->reg == X86_REG_RDI)
            return callee_saved_number(to->reg);
    }
    return -ENOENT;
}

int arch_dispatch_register(const struct machine_code *function)
{
    CLEANUP(decoder_close) struct decoder decoder = {};
    x86_reg cursor = X86_REG_INVALID;

    if (decoder_open(&decoder, function) < 0)
        return -ENOENT;
    for (const cs_insn *instruction; (instruction = decoder_next(&decoder));) {
        const cs_x86_op *to = &instruction->detail->x86.operands[0], *from = to + 1;

        if (instruction->id == X86_INS_MOVZX && from->type == X86_OP_MEM &&
            from->size == sizeof(uint16_t) && !from->mem.disp)
            cursor = from->mem.base;
        else if (branch_target(&decoder))
            cursor = X86_REG_INVALID;
        else if (instruction->id == X86_INS_JMP)
            return callee_saved_number(cursor);
    }
    return -ENOENT;
}
