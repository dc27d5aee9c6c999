/*
 * What differs in Mono from one processor to another. The file that is named for the architecture
 * implements it.
 */
#pragma once

#include "runtimes/unwinding.h"

/* Machine code, without a NUL, that is found only in mono_get_cached_unwind_info(). */
extern const char mono_unwind_cache_lookup[];

/* Whether it gives each compiled method a MonoArchEHJitInfo. */
extern const bool mono_has_arch_eh_info;

/* Where the caller's registers are, at one instruction. */
struct mono_frame_rules {
    uint64_t base, distance;        /* the caller's stack pointer: a register, and an offset */
    uint64_t slots[ARCH_REGISTERS]; /* in words below that; 0 if a register is not saved */
};

/* Those that hold at a function's first instruction. */
extern const struct mono_frame_rules mono_entry_rules;

/* Steps to the caller, or fails and changes nothing. `base` must be below ARCH_REGISTERS. */
bool mono_apply_rules(struct unwinding *unwinding, const struct mono_frame_rules *rules);
