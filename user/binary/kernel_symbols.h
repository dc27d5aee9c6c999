/* The functions of the kernel that is running, and where it and its modules lie. */
#pragma once

#include "base/buffer.h"

#define KERNEL_PATH "[kernel.kallsyms]_text" /* as perf calls the kernel's own text */

struct kernel_region {
    char *path; /* a module's name, in brackets */
    uint64_t start, size;
};

struct kernel_function {
    uint64_t address;
    const char *name;
};

/* Zero is empty, and so is that of a user from whom the kernel hides its addresses. */
struct kernel_symbols {
    VECTOR(struct kernel_region) regions;
    VECTOR(struct kernel_function) functions; /* by address */
    struct buffer text;
};

void kernel_symbols_read(struct kernel_symbols *symbols);
/* Where the kernel's own text begins, or 0. This is far quicker than reading all. */
uint64_t kernel_symbols_text_start(void);
void kernel_symbols_free(struct kernel_symbols *symbols);
/* The function at an address that lies in the region, or NULL. */
const char *kernel_symbols_find(const struct kernel_symbols *symbols,
                                const struct kernel_region *region, uint64_t address);
