/*
 * What is known about one piece of code, apart from where and when it is. A symbol never changes.
 * Any thread may make one; once it is shared, only the thread that owns the tables counts
 * references.
 */
#pragma once

#include "base/buffer.h"

#define SYMBOL_TEXT_MAX 16384 /* for a name, and for a file; longer ones are cut */
#define SYMBOL_DETAILS_MAX (4 * MIB)

/* The numbers are stored in journals. */
enum code_kind {
    KIND_FUNCTION,
    KIND_STUB,
    KIND_REGEXP,
    KIND_TRACE,
    KIND_INTERPRETED, /* no machine code: the range is the runtime's method pointer, or its bytecode
                       */
    KIND_COUNT,
};

/* Shared by many symbols, and never freed. */
struct code_class {
    const char *runtime;
    const char *tier; /* "" where there is none */
    enum code_kind kind;
};

struct symbol {
    const struct code_class *class;
    uint64_t method_id; /* shared by all versions of a method within a process; 0 if unknown */
    uint32_t references;
    uint32_t line, column; /* from 1; 0 if unknown */
    uint32_t frame_size;   /* in bytes; 0 if unknown */
    uint32_t details_size;
    uint16_t name_length, file_length;
    char name[]; /* then the file and the details */
};

/* The makings of a symbol. Its texts need be neither clean nor terminated. */
struct symbol_parts {
    const struct code_class *class;
    const char *name, *file;
    size_t name_length, file_length;
    uint64_t method_id;
    uint32_t line, column, frame_size;
    const void *details; /* left out if over SYMBOL_DETAILS_MAX */
    size_t details_size;
};

struct symbol *symbol_new(const struct symbol_parts *parts);
struct symbol *symbol_ref(struct symbol *symbol);
void symbol_unref(struct symbol *symbol);

size_t symbol_bytes(const struct symbol *symbol);
size_t symbol_bytes_of_all(void);
bool symbol_same_name(const struct symbol *a, const struct symbol *b);

static inline const char *symbol_file(const struct symbol *symbol)
{
    return symbol->name + symbol->name_length + 1;
}

static inline struct cursor symbol_details(const struct symbol *symbol)
{
    return (struct cursor){.data = symbol_file(symbol) + symbol->file_length + 1,
                           .left = symbol->details_size};
}

const char *code_kind_name(enum code_kind kind);
/* Whether a runtime's or a tier's name is short and plain. */
bool code_class_word_is_valid(const char *word);
/*
 * The lasting copy of a class read from a file; NULL past the limit on their number. Not for
 * workers.
 */
const struct code_class *code_class_intern(const struct code_class *class);
