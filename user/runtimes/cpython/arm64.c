/*
 * The frames of executors on arm64, and how to step out of them. A shim saves the native caller's
 * registers and calls the first micro-op. Micro-ops jump to each other, and to other executors, and
 * keep the shim's return address in the link register between them.
 */
#include "runtimes/cpython/cpython.h"
#include "symbols/symbol_detail.h"

/* An executor's DETAIL_FRAME is the size of the shim at its start: 0 where that is native code. */
void cpython_describe_frame(const struct cpython_layout *layout,
                            const struct cpython_header *header, struct buffer *details)
{
    uint16_t shim_size = header->body - header->start;

    symbol_detail_add(details, DETAIL_FRAME, &shim_size, sizeof(shim_size));
}

static bool is_in_shim(const struct unwinding *unwinding)
{
    uint64_t address = frame_address(&unwinding->frame);
    const struct range *range = unwinding->find(unwinding, address);
    uint16_t shim_size;

    return range && cpython_read_frame(range, &shim_size, sizeof(shim_size)) &&
           address - range->start < shim_size;
}

bool cpython_unwind(struct unwinding *unwinding, const struct range *range)
{
    if (!is_in_shim(unwinding) && !unwinding_follow_return(unwinding) &&
        !unwinding_follow_tail_call(unwinding))
        return false;
    /* The shim may be that of an executor that jumped here. It is not shown as a caller. */
    if (is_in_shim(unwinding))
        return unwinding_follow_return(unwinding);
    return unwinding_is_after_native_call(unwinding, unwinding->frame.registers[REGISTER_PC]);
}
