/* Respells a name of the runtime's map as C# would write it. The name is untrusted. */
#pragma once

#include "base/buffer.h"

/*
 * `void [Shop] Orders.Service::Load(int32)` gives `Orders.Service.Load(int)`. It appends nothing
 * for a stub, for a name that it does not understand, and for a title of over SYMBOL_TEXT_MAX
 * bytes.
 */
void coreclr_spell_title(const char *function, struct buffer *title);
