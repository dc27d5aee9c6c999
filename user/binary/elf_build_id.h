/* The id that a linker puts in an ELF file, as perf keeps it. */
#pragma once

#include <stdint.h>

struct elf_build_id {
    uint8_t bytes[20];
};
