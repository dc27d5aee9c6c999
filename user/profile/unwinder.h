/* Finds the physical frames of a sample, from its registers and its copy of the stack. */
#pragma once

#include "profile/code_cache.h"
#include "profile/native_files.h"
#include "profile/sample.h"
#include "runtimes/unwinding.h"

/* Set the first three members, and leave the rest zero. Free `code` in the end. */
struct unwinder {
    const struct address_spaces *spaces;
    struct native_files *natives;
    struct code_cache code;

    /* Of the sample at hand. */
    const struct sample *sample;
    struct unwinding unwinding;
    const struct runtime *stepper; /* the runtime that was shown the last frame, or NULL */
    bool unsure;                   /* a step went by a frame pointer that its code may not keep */
};

/* Appends the frames, leaf first. False if callers may be missing. */
bool unwinder_run(struct unwinder *unwinder, const struct raw_sample *raw,
                  physical_frame_list *frames);
