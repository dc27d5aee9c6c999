/*
 * Finding functions in a file without symbols: their bounds from .eh_frame, and which is which
 * from the strings that they use. Only position-independent references are seen. Each search reads
 * the whole file, so make sure by cheaper means that it is the right one.
 */
#pragma once

#include "binary/elf_file.h"

/* The arguments for a literal of any width, with its terminator. */
#define LITERAL(text) text, sizeof(text)

typedef VECTOR(struct elf_symbol) function_list;

/* The function that holds `address`. -ENOENT if the unwind tables cover no such place. */
int stripped_function_at(struct elf_file *file, uint64_t address, struct elf_symbol *ret);

/* These append, and give -E2BIG where there are too many matches for any to mean something. */
int stripped_find_bytes(struct elf_file *file, const void *bytes, size_t size,
                        address_list *places);
/*
 * The functions that refer to `address`, or call it; none twice. -EILSEQ if one may but cannot be
 * decoded, since the list would then look less ambiguous than it is.
 */
int stripped_users_of_address(struct elf_file *file, uint64_t address, function_list *users);
/* The same, for all the places that hold `bytes`. */
int stripped_users_of_bytes(struct elf_file *file, const void *bytes, size_t size,
                            function_list *users);

/* The one function that uses `bytes`: -ENOENT if there is none, and -ENOTUNIQ for several. */
int stripped_find_function(struct elf_file *file, const void *bytes, size_t size,
                           struct elf_symbol *ret);
