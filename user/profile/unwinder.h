/* Finds the physical frames of a sample, from its registers and its copy of the stack. */
#pragma once

#include "profile/code_cache.h"
#include "profile/native_files.h"
#include "profile/sample.h"
#include "runtimes/unwinding.h"

/* Set the first three members, and leave the rest zero. */
struct unwinder {
    const struct address_spaces *spaces;
    struct native_files *natives;
    struct code_cache code;

    bool finds_only_leaf;        /* may be set at any time */
    const struct sample *sample; /* the one at hand */
    struct unwinding unwinding;
    struct own_cfi *own_cfis;
};

/* It can be used again afterwards. */
void unwinder_free(struct unwinder *unwinder);
/* Appends the frames, leaf first. False if the outermost callers are missing. */
bool unwinder_run(struct unwinder *unwinder, const struct raw_sample *raw,
                  physical_frame_list *frames);
/*
 * The same for a sample that has only the chain which the kernel found by frame pointers. A frame
 * that had none gets a mark after it, since its caller is missing. Says whether any of that
 * applied.
 */
bool unwinder_check_chain(struct unwinder *unwinder, const struct raw_sample *raw,
                          physical_frame_list *frames, bool *ret_changed);
