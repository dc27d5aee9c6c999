/*
 * The frames of executors on x86-64, and how to step out of them. A shim saves the native caller's
 * registers and calls the first micro-op. Micro-ops jump to each other, and to other executors,
 * each with a few words of stack of its own.
 */
#include "runtimes/cpython/cpython.h"
#include "symbols/symbol_detail.h"

#define WORD sizeof(uint64_t)
#define ALIGNMENT 16
#define UOP_FRAME_MAX 512
#define NATIVE_FRAME_MAX (64 * KIB)

#define PREFIX_HIGH_REGISTER 0x41
#define PUSH 0x50
#define POP 0x58
#define REGISTER_BITS 7
#define RET 0xc3

/* An executor's DETAIL_FRAME: the code at its start that saves registers and calls its body. */
struct shim {
    uint16_t size; /* 0 where the shim is native code, and the body keeps a frame pointer */
    uint8_t saved_words;
    uint8_t saves_fp;
};

void cpython_describe_frame(const struct cpython_layout *layout,
                            const struct cpython_header *header, struct buffer *details)
{
    /* 3.13 saves rbp, the five other registers that a callee must, and a word of its own. */
    bool old = layout->minor == 13;
    struct shim shim = {header->body - header->start, old ? 7 : 5, old};

    symbol_detail_add(details, DETAIL_FRAME, &shim, sizeof(shim));
}

static bool shim_of(const struct range *range, struct shim *ret)
{
    struct cursor bytes = symbol_detail_find(range->symbol, DETAIL_FRAME);

    if (range->symbol->class->kind == KIND_INTERPRETED || bytes.left != sizeof(*ret) ||
        strcmp(range->symbol->class->runtime, "cpython") != 0)
        return false;
    memcpy(ret, bytes.data, sizeof(*ret));
    return ret->size < range->size;
}

/* Steps over pushes or pops, and counts them. */
static size_t count_run(const uint8_t *code, size_t *at, size_t end, uint8_t operation)
{
    for (size_t count = 0;; count++) {
        size_t last = *at + (*at < end && code[*at] == PREFIX_HIGH_REGISTER);

        if (last >= end || (code[last] & ~REGISTER_BITS) != operation)
            return count;
        *at = last + 1;
    }
}

static bool leave_shim(struct unwinding *unwinding, const struct range *range, struct shim shim)
{
    size_t words = shim.saved_words, offset = frame_address(&unwinding->frame) - range->start;

    if (unwinding->frame.interrupted) {
        const uint8_t *code = unwinding->code(unwinding, range);
        size_t pushed = 0, popped = offset;

        if (!code)
            return false;

        size_t pushes = count_run(code, &pushed, offset, PUSH);
        size_t pops = count_run(code, &popped, shim.size, POP);

        words = pushed == offset ? pushes : code[popped] == RET ? pops : words;
    }
    return unwinding_return(unwinding, unwinding->frame.registers[REGISTER_SP] + words * WORD,
                            shim.saves_fp && words);
}

/* 3.14's shim leaves rbp to the micro-ops, and one that needs the register pushes it first. */
static void recover_frame_pointer(struct unwinding *unwinding, uint64_t slot)
{
    uint64_t *registers = unwinding->frame.registers, pushed;

    if (registers[REGISTER_FP] - registers[REGISTER_SP] > NATIVE_FRAME_MAX &&
        stack_read(&unwinding->stack, slot - WORD, &pushed))
        registers[REGISTER_FP] = pushed;
}

bool cpython_unwind(struct unwinding *unwinding, const struct range *range)
{
    uint64_t sp = unwinding->frame.registers[REGISTER_SP], address;
    struct shim shim;

    if (!shim_of(range, &shim))
        return false;
    if (!shim.size)
        return unwinding_follow_frame_pointer(unwinding);
    if (frame_address(&unwinding->frame) - range->start < shim.size)
        return leave_shim(unwinding, range, shim);

    /* The return address into a shim, which may be that of an executor that jumped here. */
    for (uint64_t slot = sp | WORD;
         slot - sp < UOP_FRAME_MAX && stack_read(&unwinding->stack, slot, &address);
         slot += ALIGNMENT) {
        const struct range *entered = unwinding->find(unwinding, address);

        if (entered && shim_of(entered, &shim) && address > entered->start &&
            address - entered->start < shim.size &&
            unwinding_return(unwinding, slot + (1 + shim.saved_words) * WORD, shim.saves_fp)) {
            if (!shim.saves_fp)
                recover_frame_pointer(unwinding, slot);
            return true;
        }
    }
    return false;
}
