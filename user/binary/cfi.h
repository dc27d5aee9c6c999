/* Stepping from a native frame to its caller, by a file's call frame information. */
#pragma once

#include "arch/machine_frame.h"

struct cfi;

/* Borrows `fd`. NULL if the file has none. */
struct cfi *cfi_open(int fd);
/* From the content of an .eh_frame, which it copies. */
struct cfi *cfi_from_section(const void *bytes, size_t size);
void cfi_free(struct cfi *cfi);

/*
 * `address` is the frame's, at link time. Returns 1 with the caller's frame, 0 for the outermost
 * one, -ENOENT if the file says nothing of the address, and -EFAULT if the stack is too short.
 */
int cfi_step(struct cfi *cfi, uint64_t address, const struct stack_copy *stack,
             struct machine_frame *frame);
