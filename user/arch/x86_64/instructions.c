/* The part of arch.h that decodes functions in files. */
#include "arch/x86_64/decoder.h"

#define ENTRY_INSTRUCTIONS_MAX 8
#define CALL_SIZE_MAX 8

#define EACH_INSTRUCTION(decoder, code) \
    struct decoder decoder;             \
    for (decoder_init(&(decoder), code); decoder_next(&(decoder));)

/* The kernel emulates these. Any other it single-steps, at ten times the cost. */
static bool is_emulated(const struct decoder *decoder)
{
    return decoder_branch_target(decoder) ||
           (decoder_is(decoder, ZYDIS_MNEMONIC_PUSH) && operand_register(decoder->operands));
}

bool arch_is_emulated(const struct machine_code *code)
{
    struct decoder decoder;

    decoder_init(&decoder, code);
    return decoder_next(&decoder) && is_emulated(&decoder);
}

/* It refuses only instructions that no function begins with, and says so when it is asked to. */
bool arch_can_be_probed(const struct machine_code *code)
{
    return true;
}

/* Which argument an operand's register holds; ARCH_ARGUMENTS if none. */
static unsigned argument_in(const ZydisDecodedOperand *operand)
{
    static const int numbers[ARCH_ARGUMENTS] = {5, 4, 1, 2, 8, 9}; /* rdi, rsi, rdx, rcx, r8, r9 */
    unsigned argument = 0;

    while (argument < ARCH_ARGUMENTS &&
           numbers[argument] != register_number(operand_register(operand)))
        argument++;
    return argument;
}

static bool keeps_arguments(const struct decoder *decoder, unsigned arguments)
{
    int written = register_number(operand_register(decoder->operands));
    unsigned argument = argument_in(decoder->operands);

    switch (decoder->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_ENDBR64:
    case ZYDIS_MNEMONIC_NOP:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
        return true;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_LEA:
        return written >= 0 && written != REGISTER_SP && !(ARCH_CALLEE_SAVED >> written & 1) &&
               argument >= arguments;
    default:
        return false;
    }
}

/* A push is cheap, so it never gets past a change to the stack. */
uint64_t arch_entry_site(const struct machine_code *function, unsigned arguments, bool keeps_stack)
{
    struct decoder decoder;
    uint64_t site = 0;

    decoder_init(&decoder, function);
    for (int i = 0; !site && i < ENTRY_INSTRUCTIONS_MAX && decoder_next(&decoder); i++) {
        if (is_emulated(&decoder))
            site = decoder.address;
        else if (!keeps_arguments(&decoder, arguments))
            break;
    }
    if (site <= function->address)
        return function->address;

    /* A jump to the site, or to just before it, would fire the probe with other arguments. */
    do {
        uint64_t target = decoder_branch_target(&decoder);

        if (target > function->address && target <= site)
            return function->address;
    } while (decoder_next(&decoder));
    return decoder_result(&decoder) < 0 ? function->address : site;
}

int arch_call_sites(const struct machine_code *function, uint64_t callee, unsigned argument,
                    call_site_list *sites)
{
    AUTO_VECTOR address_list targets = {};
    struct call_site next = {};
    size_t before = sites->count;

    EACH_INSTRUCTION (decoder, function) {
        const ZydisDecodedOperand *source = &decoder.operands[1];
        uint64_t target = decoder_branch_target(&decoder);

        next.address = decoder.address;
        if (target == callee)
            VECTOR_PUSH(sites, next);
        else if (target)
            VECTOR_PUSH(&targets, target);
        next.is_constant = decoder_is(&decoder, ZYDIS_MNEMONIC_MOV) &&
                           source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
                           argument_in(decoder.operands) == argument;
        next.value = next.is_constant ? source->imm.value.u : 0;
    }
    /* A jump straight to the call may bring another value. */
    for (size_t i = before; i < sites->count; i++)
        VECTOR_FOREACH (target, &targets)
            sites->items[i].is_constant &= *target != sites->items[i].address;
    return decoder_result(&decoder);
}

bool arch_begins_instruction(const struct machine_code *function, uint64_t address)
{
    EACH_INSTRUCTION (decoder, function)
        if (decoder.address == address)
            return true;
    return false;
}

int arch_return_sites(const struct machine_code *function, address_list *sites)
{
    size_t before = sites->count;

    EACH_INSTRUCTION (decoder, function)
        if (decoder_is(&decoder, ZYDIS_MNEMONIC_RET))
            VECTOR_PUSH(sites, decoder.address);
    if (decoder_result(&decoder) < 0)
        sites->count = before;
    return decoder_result(&decoder);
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

/* The address that an operand names relative to its instruction; otherwise 0. */
static uint64_t fixed_address(const struct decoder *decoder, const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP
               ? decoder->next + operand->mem.disp.value
               : 0;
}

int arch_refers_to(const struct machine_code *function, uint64_t target)
{
    EACH_INSTRUCTION (decoder, function) {
        if (decoder_branch_target(&decoder) == target)
            return 1;
        for (int i = 0; i < decoder.instruction.operand_count_visible; i++)
            if (fixed_address(&decoder, &decoder.operands[i]) == target)
                return 1;
    }
    return decoder_result(&decoder);
}

int arch_constant_stores(const struct machine_code *function, constant_store_list *stores)
{
    EACH_INSTRUCTION (decoder, function) {
        const ZydisDecodedOperand *to = decoder.operands, *from = to + 1;

        if (decoder_is(&decoder, ZYDIS_MNEMONIC_MOV) && fixed_address(&decoder, to) &&
            to->size == 64 && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            VECTOR_PUSH(stores,
                        (struct constant_store){fixed_address(&decoder, to), from->imm.value.u});
    }
    return decoder_result(&decoder);
}

void arch_memory_operands(const struct machine_code *function, operand_list *operands)
{
    EACH_INSTRUCTION (decoder, function) {
        bool moves =
            decoder_is(&decoder, ZYDIS_MNEMONIC_MOV) || decoder_is(&decoder, ZYDIS_MNEMONIC_MOVZX);

        for (int i = 0; i < decoder.instruction.operand_count_visible; i++) {
            const ZydisDecodedOperand *operand = &decoder.operands[i];
            uint64_t fixed = fixed_address(&decoder, operand);

            if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                operand->mem.base != ZYDIS_REGISTER_RSP)
                VECTOR_PUSH(operands,
                            (struct operand){fixed ?: (uint64_t)operand->mem.disp.value, fixed,
                                             moves && i ? operand->size / NBBY : 0});
        }
    }
}

static int callee_saved_number(ZydisRegister name)
{
    int number = register_number(name);

    return number >= 0 && ARCH_CALLEE_SAVED >> number & 1 ? number : -ENOENT;
}

int arch_argument_register(const struct machine_code *function)
{
    EACH_INSTRUCTION (decoder, function) {
        const ZydisDecodedOperand *to = decoder.operands, *from = to + 1;

        if (decoder_branch_target(&decoder))
            break;
        if (decoder_is(&decoder, ZYDIS_MNEMONIC_MOV) && operand_register(to) &&
            operand_register(from) == ZYDIS_REGISTER_RDI)
            return callee_saved_number(to->reg.value);
    }
    return -ENOENT;
}

int arch_dispatch_register(const struct machine_code *function)
{
    ZydisRegister cursor = ZYDIS_REGISTER_NONE;

    EACH_INSTRUCTION (decoder, function) {
        const ZydisDecodedOperand *from = &decoder.operands[1];

        if (decoder_is(&decoder, ZYDIS_MNEMONIC_MOVZX) && from->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            from->size == 16 && !from->mem.disp.value)
            cursor = from->mem.base;
        else if (decoder_branch_target(&decoder))
            cursor = ZYDIS_REGISTER_NONE;
        else if (decoder_is(&decoder, ZYDIS_MNEMONIC_JMP))
            return callee_saved_number(cursor);
    }
    return -ENOENT;
}

bool arch_spilled_argument(const struct machine_code *function, unsigned argument,
                           struct spilled_argument *ret)
{
    uint32_t locals_size = 0;

    EACH_INSTRUCTION (decoder, function) {
        const ZydisDecodedOperand *to = decoder.operands, *from = to + 1;

        if (decoder_branch_target(&decoder))
            break;
        if (decoder_is(&decoder, ZYDIS_MNEMONIC_SUB) &&
            operand_register(to) == ZYDIS_REGISTER_RSP &&
            from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            locals_size = from->imm.value.u;
        if (!decoder_is(&decoder, ZYDIS_MNEMONIC_MOV))
            continue;
        if (operand_register(from) == ZYDIS_REGISTER_RSP || argument_in(to) == argument)
            break;
        if (argument_in(from) == argument && to->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            to->mem.base == ZYDIS_REGISTER_RSP && (uint64_t)to->mem.disp.value < locals_size) {
            *ret = (struct spilled_argument){decoder.next, to->mem.disp.value, locals_size};
            return true;
        }
    }
    return false;
}

bool arch_is_push(const struct machine_code *code)
{
    struct decoder decoder;

    decoder_init(&decoder, code);
    return decoder_next(&decoder) && decoder_is(&decoder, ZYDIS_MNEMONIC_PUSH);
}

bool arch_is_linkage_jump(const struct machine_code *code)
{
    struct decoder decoder;

    decoder_init(&decoder, code);
    return decoder_next(&decoder) && decoder_is(&decoder, ZYDIS_MNEMONIC_JMP) &&
           decoder.operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
           decoder.operands[0].mem.base == ZYDIS_REGISTER_RIP;
}

bool arch_follows_call(const struct machine_code *code, uint64_t address)
{
    struct decoder decoder;

    decoder_init(&decoder, code);
    for (uint64_t length = 2; length <= CALL_SIZE_MAX; length++) {
        decoder.next = address - length;
        if (decoder_next(&decoder) && decoder_is(&decoder, ZYDIS_MNEMONIC_CALL) &&
            decoder.next == address)
            return true;
    }
    return false;
}

void arch_outward_references(const struct machine_code *code, reference_list *references)
{
    struct decoder decoder;

    decoder_init(&decoder, code);
    ZydisDecoderEnableMode(&decoder.zydis, ZYDIS_DECODER_MODE_MINIMAL, true);
    /* Like a disassembler, it takes what it cannot decode for one byte. */
    for (size_t at = 0, length; at < code->size; at += length) {
        ZydisDecodedInstruction instruction;
        bool valid = ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
            &decoder.zydis, NULL, code->bytes + at, code->size - at, &instruction));

        length = valid ? instruction.length : 1;
        if (!valid || !(instruction.attributes & ZYDIS_ATTRIB_IS_RELATIVE))
            continue;

        bool branches = instruction.raw.imm[0].is_relative;
        int64_t distance = branches ? instruction.raw.imm[0].value.s : instruction.raw.disp.value;
        size_t field =
            at + (branches ? instruction.raw.imm[0].offset : instruction.raw.disp.offset);

        if ((!branches || instruction.raw.imm[0].size == 32) &&
            at + length + distance >= code->size)
            VECTOR_PUSH(references,
                        (struct reference){code->address + at + length + distance, field});
    }
}

void arch_move_reference(struct machine_code *code, const struct reference *reference,
                         uint64_t target)
{
    uint32_t distance;

    memcpy(&distance, code->bytes + reference->field, sizeof(distance));
    distance += target - reference->target;
    memcpy(code->bytes + reference->field, &distance, sizeof(distance));
}
