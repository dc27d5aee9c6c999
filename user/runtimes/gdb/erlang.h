/*
 * Reads the tables that Erlang's JIT registers, for its own GDB plug-in, in place of ELF objects.
 */
#pragma once

#include "runtimes/object.h"

/* Names are as `+JPperf map` spells them. The caller frees `ret`, also on failure. */
int erlang_list_functions(struct object *object, struct object_functions *ret);
