/*
 * One physical frame while a runtime's symbolize() turns it into the functions that it holds. Like
 * unwinding, this happens in jitsym and after the fact, so there is no target to read.
 */
#pragma once

#include "symbols/frame.h"

struct expansion {
    const struct physical_frame *physical;
    const struct range *code; /* the JIT code at the frame's address; NULL for a native frame */
    /* The code or the interpreted method that had an address or a key at the sample's instant. */
    const struct range *(*find)(const struct expansion *expansion, uint64_t address);

    /*
     * Append the frames here, innermost first, each with its kind, its code and its offset in that.
     * If none is appended, the physical frame is shown as it is.
     */
    frame_list *frames;
};

/* A symbolize() for a runtime whose interpreter runs one method in each physical frame. */
void expansion_add_interpreted(struct expansion *expansion);
