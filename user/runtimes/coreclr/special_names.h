/* The names that C#'s accessors and operators have in metadata. Names here are untrusted. */
#pragma once

#include "base/buffer.h"

/*
 * Appends `Total.get` for `get_Total`, `operator +` for `op_Addition`, and so on. Any other name is
 * left as it is. `result` is the type that a conversion gives, and may be empty.
 */
void special_name_spell(struct buffer *out, const char *name, struct cursor result);
