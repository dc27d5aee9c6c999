/* Running perf. */
#pragma once

#include "base/memory.h"

/* In a child: runs it with these words, which end in NULL, or exits with a message. */
__attribute__((noreturn)) void perf_program_become(const char *const *words);
bool perf_program_can_compress(void);
