/*
 * Finds methods in the precompiled (ReadyToRun) code of an image. Addresses are relative to the
 * image's base, and nothing is allocated.
 */
#pragma once

#include "runtimes/assembly/image.h"

/*
 * The size of the method that begins at `address`, with its exception handlers; 0 if none does.
 * `*ret_debug_info` is the address of its debug information, or 0. `version` is the runtime's.
 */
uint32_t ready_to_run_method(const struct image *image, struct image_source *source,
                             unsigned version, uint32_t address, uint32_t *ret_debug_info);

/* Where the code of a row of the MethodDef table begins, or 0. */
uint32_t ready_to_run_entry(const struct image *image, struct image_source *source, uint32_t row);
