/*
 * The names that reports show for functions. Each is one line of valid UTF-8, is made once, and
 * lasts as long as the set.
 */
#pragma once

#include "symbols/symbol.h"

typedef void name_speller(const char *source, struct buffer *out);

/* Zero is the empty set. */
struct function_names {
    struct function_name *by_source;
};

void function_names_free(struct function_names *names);
/* The name that all versions of a runtime's method share. */
const char *function_names_of_symbol(struct function_names *names, struct symbol *symbol);
/* `text` is within the symbol's details. */
const char *function_names_of_part(struct function_names *names, struct symbol *symbol,
                                   const char *text);
/* How a runtime's users write a name from this set. */
const char *function_names_title(struct function_names *names, const char *function,
                                 name_speller *spell);
/* For an ELF symbol's name, and for a file in which no function was found. Both outlast the set. */
const char *function_names_of_native(struct function_names *names, const char *mangled);
const char *function_names_of_file(struct function_names *names, const char *path);
