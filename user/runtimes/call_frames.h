/*
 * Gives each function of a JIT's ELF object its part of that object's .eh_frame. What is damaged,
 * or in a form that is not known, is left out.
 */
#pragma once

#include "runtimes/object.h"

/* It also sorts the functions by address. */
void object_read_call_frames(struct object *object, struct object_functions *functions);
/*
 * For an .eh_frame that was linked to `address`, and whose object is gone: lists its functions by
 * address, with no names. Returns how many of the bytes it took up.
 */
size_t call_frames_list_functions(struct cursor bytes, uint64_t address,
                                  struct object_functions *ret);
