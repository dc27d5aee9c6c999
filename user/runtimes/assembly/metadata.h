/*
 * ECMA-335 metadata. It reads nothing but the bytes that it is given, which are untrusted, and
 * which stay the caller's.
 */
#pragma once

#include "base/buffer.h"

enum metadata_table {
    TABLE_MODULE = 0x00,
    TABLE_TYPE_REF = 0x01,
    TABLE_TYPE_DEF = 0x02,
    TABLE_METHOD_DEF = 0x06,
    TABLE_MODULE_REF = 0x1a,
    TABLE_TYPE_SPEC = 0x1b,
    TABLE_ASSEMBLY = 0x20,
    TABLE_ASSEMBLY_REF = 0x23,
    TABLE_NESTED_CLASS = 0x29,
    TABLE_DOCUMENT = 0x30, /* in a portable PDB, as is the next */
    TABLE_METHOD_DEBUG = 0x31,
    TABLES_MAX = 64,
};

/* The columns that are read, by their place in their table. */
enum metadata_column {
    MODULE_NAME = 1,
    TYPE_REF_SCOPE = 0,
    TYPE_DEF_FLAGS = 0,
    TYPE_NAME = 1, /* in TypeRef and in TypeDef, as is the next */
    TYPE_NAMESPACE = 2,
    TYPE_DEF_METHODS = 5,
    METHOD_DEF_IMPL_FLAGS = 1,
    METHOD_DEF_FLAGS = 2,
    METHOD_DEF_NAME = 3,
    METHOD_DEF_SIGNATURE = 4,
    MODULE_REF_NAME = 0,
    TYPE_SPEC_SIGNATURE = 0,
    ASSEMBLY_NAME = 7,
    ASSEMBLY_REF_NAME = 6,
    NESTED_CLASS_NESTED = 0,
    NESTED_CLASS_ENCLOSING = 1,
    DOCUMENT_NAME = 0,
    METHOD_DEBUG_DOCUMENT = 0,
    METHOD_DEBUG_POINTS = 1,
    COLUMNS_MAX = 9,
};

#define METHOD_IS_PINVOKE 0x2000
#define METHOD_IMPL_NO_OPTIMIZATION 0x40
#define METHOD_IMPL_AGGRESSIVE_OPTIMIZATION 0x200
#define METADATA_UNKNOWN_ROW UINT32_MAX /* no table has it */
#define METADATA_TOKEN(table, row) ((uint32_t)(table) << 24 | (row))

struct metadata {
    struct cursor strings, blobs;
    struct cursor pdb; /* the stream that only a portable PDB has */
    bool emitted;      /* it is still growing, and a type's methods are not one run of rows */
    struct metadata_rows {
        const char *data;
        uint32_t count;
        uint8_t offsets[COLUMNS_MAX + 1], size;
    } tables[TABLES_MAX];
};

/* Borrows the bytes, which begin with the metadata root. -EUCLEAN if they are damaged. */
int metadata_parse(const void *data, size_t size, struct metadata *ret);
/*
 * For metadata that Reflection.Emit is making: empties a table and lays out its columns, after
 * which the caller sets its `data` and `count`. Its size is 0 if its rows cannot have `row_size`.
 */
void metadata_begin_emitted_table(struct metadata *metadata, enum metadata_table table,
                                  size_t row_size);

/* Rows count from 1. What is missing reads as 0, as NULL, or as a cursor that has failed. */
uint32_t metadata_cell(const struct metadata *metadata, enum metadata_table table, uint32_t row,
                       enum metadata_column column);
const char *metadata_string(const struct metadata *metadata, enum metadata_table table,
                            uint32_t row, enum metadata_column column);
struct cursor metadata_blob(const struct metadata *metadata, enum metadata_table table,
                            uint32_t row, enum metadata_column column);
struct cursor metadata_blob_at(const struct metadata *metadata, uint32_t offset);
/* 0 if it is not nested. In emitted metadata, METADATA_UNKNOWN_ROW if that is still to come. */
uint32_t metadata_enclosing_type(const struct metadata *metadata, uint32_t type);
bool metadata_type_has_method(const struct metadata *metadata, uint32_t type, uint32_t method);
/* Compressed integers. */
uint32_t metadata_number(struct cursor *cursor);
int64_t metadata_signed_number(struct cursor *cursor);
