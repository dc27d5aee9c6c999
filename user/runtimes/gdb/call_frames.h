/* Gives each function of a registered ELF object its part of that object's .eh_frame. */
#pragma once

#include "runtimes/object.h"

/* `functions` are sorted by address. What is damaged, or in a form that is not known, is left out.
 */
void object_read_call_frames(struct object *object, struct object_functions *functions);
