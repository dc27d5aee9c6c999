/* Decoding one instruction after another, with Zydis. For the files of this folder. */
#pragma once

#include <Zydis/Zydis.h>

#include "arch/arch.h"

struct decoder {
    ZydisDecoder zydis;
    const struct machine_code *code;
    uint64_t address, next; /* of the instruction that was decoded last, and of the one after */
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static inline void decoder_init(struct decoder *decoder, const struct machine_code *code)
{
    ZydisDecoderInit(&decoder->zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    decoder->code = code;
    decoder->address = decoder->next = code->address;
}

/* False outside the code, and at bytes that are no instruction. */
static inline bool decoder_next(struct decoder *decoder)
{
    const struct machine_code *code = decoder->code;
    uint64_t offset = decoder->next - code->address;

    if (offset >= code->size || ZYAN_FAILED(ZydisDecoderDecodeFull(
                                    &decoder->zydis, code->bytes + offset, code->size - offset,
                                    &decoder->instruction, decoder->operands)))
        return false;
    decoder->address = decoder->next;
    decoder->next += decoder->instruction.length;
    return true;
}

/* 0 once all of the code has been decoded, and otherwise -EILSEQ. */
static inline int decoder_result(const struct decoder *decoder)
{
    const struct machine_code *code = decoder->code;

    return code->size && decoder->next == code->address + code->size ? 0 : -EILSEQ;
}

static inline bool decoder_is(const struct decoder *decoder, ZydisMnemonic mnemonic)
{
    return decoder->instruction.mnemonic == mnemonic;
}

/* Where a relative call or jump goes; otherwise 0. */
static inline uint64_t decoder_branch_target(const struct decoder *decoder)
{
    const ZydisDecodedOperand *operand = &decoder->operands[0];

    return decoder->instruction.operand_count && operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
                   operand->imm.is_relative
               ? decoder->next + operand->imm.value.s
               : 0;
}

/* The register that an operand is, or ZYDIS_REGISTER_NONE. */
static inline ZydisRegister operand_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? operand->reg.value : ZYDIS_REGISTER_NONE;
}

/* The DWARF number of a general register, or of the one that this is a part of; otherwise -1. */
static inline int register_number(ZydisRegister name)
{
    static const int8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
               ? numbers[whole - ZYDIS_REGISTER_RAX]
               : -1;
}
