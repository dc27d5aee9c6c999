/*
 * YJIT's frames on x86-64. An entry saves three registers, and from then on all blocks and methods
 * jump to each other within that one frame. A block may push more around a call, but has popped it
 * again by its next branch. So counting pushes and pops up to there tells how deep the frame is.
 */
#include "arch/x86_64/decoder.h"
#include "runtimes/yjit/yjit.h"
#include "symbols/symbol_detail.h"

#define WORD sizeof(uint64_t)
#define STUB_JUMPS_MAX 4
#define REGISTER_RBX 3
#define REGISTER_R12 12
#define REGISTER_R13 13

/* What an entry pushes, in order. With --yjit-perf it begins with the frame pointer, twice. */
static const int saved_registers[] = {REGISTER_FP, REGISTER_FP, REGISTER_R13, REGISTER_R12,
                                      REGISTER_RBX};
#define FRAME_POINTER_WORDS 2

size_t yjit_size_through_jump(const struct machine_code *code)
{
    struct decoder decoder;

    for (decoder_init(&decoder, code); decoder_next(&decoder);)
        if (decoder_is(&decoder, ZYDIS_MNEMONIC_JMP))
            break;
    return decoder.next - code->address;
}

static bool is_in_stubs(const struct unwinding *unwinding, uint64_t address)
{
    const struct range *range = unwinding->find(unwinding, address);

    return range && range->symbol->class->kind == KIND_STUB;
}

/* How many words lie below the return address; negative if the copy of the code does not tell. */
static int find_depth(const struct unwinding *unwinding, int frame_words)
{
    struct machine_code code = unwinding->code(unwinding, frame_address(&unwinding->frame));
    struct decoder decoder;
    int popped = 0, jumps = 0;

    decoder_init(&decoder, &code);
    decoder.next = unwinding->frame.registers[REGISTER_PC];
    while (decoder_next(&decoder)) {
        const uint8_t *bytes = code.bytes + (decoder.address - code.address);
        ZydisInstructionCategory category = decoder.instruction.meta.category;
        uint64_t target = decoder_branch_target(&decoder);

        if (bytes[0] == 0 && bytes[1] == 0) /* it had yet to be written */
            return -1;
        if (category == ZYDIS_CATEGORY_RET)
            return popped;
        /* A stub pushes registers, which the stub that it jumps to pops. */
        if (category == ZYDIS_CATEGORY_UNCOND_BR && is_in_stubs(unwinding, decoder.address) &&
            is_in_stubs(unwinding, target)) {
            if (++jumps > STUB_JUMPS_MAX)
                return -1;
            code = unwinding->code(unwinding, target);
            decoder.next = target;
        } else if (category == ZYDIS_CATEGORY_UNCOND_BR || category == ZYDIS_CATEGORY_COND_BR) {
            return frame_words + popped;
        }
        popped += (category == ZYDIS_CATEGORY_POP) - (category == ZYDIS_CATEGORY_PUSH);
    }
    return decoder_result(&decoder) < 0 ? -1 : frame_words + popped;
}

bool yjit_unwind(struct unwinding *unwinding, const struct range *range)
{
    int first = symbol_detail_find(range->symbol, DETAIL_FRAME).left ? 0 : FRAME_POINTER_WORDS;
    int frame_words = (int)ARRAY_SIZE(saved_registers) - first;
    int depth = find_depth(unwinding, frame_words);
    uint64_t slot = unwinding->frame.registers[REGISTER_SP] + depth * WORD;

    /* The copy of the code can be older or newer than a patch. */
    if (depth < 0 || !unwinding_return_after_call(unwinding, slot))
        return false;
    for (int i = 0; i < MIN(depth, frame_words); i++)
        stack_read(&unwinding->stack, slot - (i + 1) * WORD,
                   &unwinding->frame.registers[saved_registers[first + i]]);
    return true;
}
