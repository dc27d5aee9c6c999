/*
 * An executable or shared library, read and never mapped. The file is untrusted: a damaged part
 * reads as missing. Addresses are link-time addresses. One thread uses an elf_file at a time.
 */
#pragma once

#include "arch/arch.h"
#include "base/buffer.h"
#include "base/log.h"

struct elf_file;

struct elf_symbol {
    const char *name; /* lasts as long as the file */
    uint64_t address, size;
    bool is_function;
};

/* Borrows `fd`. -ENOEXEC for anything but this machine's kind of ELF file. */
int elf_file_open(int fd, struct elf_file **ret, struct reason *reason);
void elf_file_free(struct elf_file *file);
DEFINE_CLEANUP(struct elf_file *, elf_file_free)

/* Whether it has more symbols than those that it exports. */
bool elf_file_has_symbol_table(const struct elf_file *file);
/* For one that has not: takes another file's table, if that has one. `fd` is not kept. */
bool elf_file_adopt_symbols(struct elf_file *file, int fd);
bool elf_file_has_adopted_symbols(const struct elf_file *file);
/* Its content, which lasts as long as the file; empty if it is missing. The address is optional. */
struct cursor elf_file_section(struct elf_file *file, const char *name, uint64_t *ret_address);

/* Steps through the defined symbols of .symtab and .dynsym. `*position` starts at 0. */
bool elf_file_next_symbol(struct elf_file *file, size_t *position, struct elf_symbol *ret);
/* -ENOENT, or -ENOTUNIQ if the name stands at several addresses. */
int elf_file_symbol(struct elf_file *file, const char *name, struct elf_symbol *ret);
/* Whether it needs a symbol of this name from another file. */
bool elf_file_imports(const struct elf_file *file, const char *name);
/*
 * Where the dynamic linker puts the address of that symbol. -ENOENT; or -ENOTUNIQ for several, with
 * the first, which is not the one that is bound lazily.
 */
int elf_file_import_pointer(struct elf_file *file, const char *name, uint64_t *ret);

/* These give -EFAULT for an address whose content is not in the file. */
int elf_file_read(struct elf_file *file, uint64_t address, void *ret, size_t size);
/* Cuts the string to fit. */
int elf_file_read_string(struct elf_file *file, uint64_t address, char *ret, size_t size);
/* The pointer as it is once the dynamic linker has relocated it, less the load bias. */
int elf_file_read_pointer(struct elf_file *file, uint64_t address, uint64_t *ret);
/* How many relocated pointers lead to the address. */
size_t elf_file_count_pointers(struct elf_file *file, uint64_t address);
/* Appends where they are. */
void elf_file_find_pointers(struct elf_file *file, uint64_t address, address_list *places);

/*
 * The caller frees it. Its size is 0 if the function is not in the file, or is too long to decode.
 */
struct machine_code elf_file_function_code(struct elf_file *file,
                                           const struct elf_symbol *function);

/* The place in the file of an address in an executable segment. */
int elf_file_code_offset(const struct elf_file *file, uint64_t address, uint64_t *ret);

/* A read that failed for a passing cause, so that what seemed missing may be there; or 0. */
int elf_file_error(const struct elf_file *file);
/* For whoever reads the descriptor itself. Only a passing error is noted. */
void elf_file_note_error(struct elf_file *file, int error);
int elf_file_descriptor(const struct elf_file *file);
/* The loaded segments. */
const Elf64_Phdr *elf_file_segments(const struct elf_file *file, size_t *ret_count);

/* What is added to the file's addresses, where that segment is mapped from `offset` at `start`. */
static inline uint64_t elf_segment_bias(const Elf64_Phdr *segment, uint64_t start, uint64_t offset)
{
    return start - offset + segment->p_offset - segment->p_vaddr;
}

/* Where a program begins. */
uint64_t elf_file_entry(const struct elf_file *file);
/* The most bytes from there to the end of its call into the C library. */
#define START_ROUTINE_MAX 128
/* The address of .eh_frame_hdr, or 0. */
uint64_t elf_file_unwind_index(const struct elf_file *file);
