/* Names for a recording's kernel frames, if the kernel that it was made on is the one running. */
#pragma once

#include "binary/kernel_symbols.h"

/* Zero gives no names. */
struct kernel_names {
    VECTOR(struct kernel_region) recorded;
    struct kernel_symbols running;
    bool is_read;
};

void kernel_names_free(struct kernel_names *names);
/* For a recording of this boot: where it had the kernel's text, or a module. */
void kernel_names_add_region(struct kernel_names *names, const char *path, uint64_t start);
/* NULL if it is not known. The name lasts as long as the set. */
const char *kernel_names_find(struct kernel_names *names, uint64_t address);
