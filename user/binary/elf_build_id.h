/* The id that a linker puts in an ELF file, as perf keeps it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct elf_build_id {
    uint8_t bytes[20];
};

/* These return how many of its bytes are used, or 0 if there is no id. */
size_t elf_build_id_read(int fd, struct elf_build_id *ret);
size_t elf_build_id_of_kernel(struct elf_build_id *ret);
