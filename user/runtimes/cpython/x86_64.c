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
    return cpython_read_frame(range, ret, sizeof(*ret)) && ret->size < range->size;
}

static bool returns_to_shim(const struct unwinding *unwinding, uint64_t address, struct shim *ret)
{
    const struct range *entered = unwinding->find(unwinding, address);

    return entered && shim_of(entered, ret) && address > entered->start &&
           address - entered->start < ret->size;
}

/*
 * An executor can be gone before its code has been copied. But only a shim calls micro-ops, so the
 * few words of stack that one has end at the return address into a shim.
 */
static bool leave_uncopied(struct unwinding *unwinding)
{
    uint64_t sp = unwinding->frame.registers[REGISTER_SP], address;
    struct shim shim;

    for (uint64_t slot = sp | WORD;
         slot - sp < UOP_FRAME_MAX && stack_read(&unwinding->stack, slot, &address);
         slot += ALIGNMENT)
        if (returns_to_shim(unwinding, address, &shim))
            return unwinding_return(unwinding, slot, false);
    return false;
}

bool cpython_unwind(struct unwinding *unwinding, const struct range *range)
{
    const uint64_t *registers = unwinding->frame.registers;
    struct shim shim;

    if (!shim_of(range, &shim))
        return false;
    if (!shim.size)
        return unwinding_follow_frame_pointer(unwinding, true);
    if (frame_address(&unwinding->frame) - range->start < shim.size)
        return unwinding_follow_return(unwinding);
    if (!unwinding_follow_return(unwinding) && !unwinding_follow_tail_call(unwinding) &&
        !leave_uncopied(unwinding))
        return false;
    /* The shim may be that of an executor that jumped here. It is not shown as a caller. */
    return returns_to_shim(unwinding, registers[REGISTER_PC], &shim) &&
           unwinding_return(unwinding, registers[REGISTER_SP] + shim.saved_words * WORD,
                            shim.saves_fp);
}
