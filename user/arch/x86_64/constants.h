/* The numbers that arch.h asks of an architecture, for x86-64. */
#pragma once

#define ARCH_NAME "x86-64"
#define ARCH_UNAME "x86_64"
#define ARCH_ELF EM_X86_64
#define ARCH_IN_JOURNALS 0 /* journals from before there were others have this */
#define ARCH_RELATIVE_RELOCATION R_X86_64_RELATIVE
#define ARCH_ARGUMENTS 6 /* that are passed in registers */
#define ARCH_BREAKPOINT_SIZE 1
#define ARCH_KERNEL_TEXT_DEFAULT 0xffffffff81000000 /* where it lies if it is not randomized */
#define ARCH_LINKAGE_JUMP_SIZE 6
#define ARCH_REFERENCE_SIZE 4 /* the most bytes that make up one reference to an address */

/* Registers go by their DWARF numbers. */
#define ARCH_REGISTERS 17
#define ARCH_SAMPLED_REGISTERS 0xff01ff /* the same ones, as perf_event_open() numbers them */
#define ARCH_CALLEE_SAVED 0xf048ULL     /* a bit for each register */
#define REGISTER_FP 6
#define REGISTER_SP 7
#define REGISTER_PC 16
#define REGISTER_RETURN 16 /* under which call frame information has the return address */
/*
 * Whether a caller's stack pointer is always just above the saved frame pointer and return address.
 */
#define ARCH_FRAME_RECORD_IS_ON_TOP true
