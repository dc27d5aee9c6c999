/* The numbers that arch.h asks of an architecture, for arm64. */
#pragma once

#define ARCH_NAME "arm64"
#define ARCH_UNAME "aarch64"
#define ARCH_ELF EM_AARCH64
#define ARCH_IN_JOURNALS EM_AARCH64
#define ARCH_RELATIVE_RELOCATION R_AARCH64_RELATIVE
#define ARCH_ARGUMENTS 8 /* that are passed in registers */
#define ARCH_BREAKPOINT_SIZE 4
#define ARCH_KERNEL_TEXT_DEFAULT 0xffff800080000000 /* where it lies if it is not randomized */
#define ARCH_LINKAGE_JUMP_SIZE 24
#define ARCH_REFERENCE_SIZE 65536 /* the most bytes that make up one reference to an address */

/* Registers go by their DWARF numbers. */
#define ARCH_REGISTERS 33
#define ARCH_SAMPLED_REGISTERS 0x1ffffffffULL /* the same, as perf_event_open() numbers them */
#define ARCH_CALLEE_SAVED 0x3ff80000ULL       /* a bit for each register */
#define REGISTER_FP 29
#define REGISTER_RETURN 30 /* under which call frame information has the return address */
#define REGISTER_SP 31
#define REGISTER_PC 32
/*
 * Whether a caller's stack pointer is always just above the saved frame pointer and return address.
 */
#define ARCH_FRAME_RECORD_IS_ON_TOP false
