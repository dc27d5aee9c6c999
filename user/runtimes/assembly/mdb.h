/*
 * Mono's own symbol files (.mdb), which mcs writes. All bytes are untrusted, and stay the caller's.
 */
#pragma once

#include "runtimes/assembly/line_points.h"

#define MODULE_GUID_SIZE 16

struct mdb {
    struct cursor bytes;
    struct cursor sources, methods; /* tables within them */
};

/* -EUCLEAN if it is damaged, and -ESTALE if it belongs to another build. */
int mdb_parse(struct cursor bytes, const uint8_t guid[MODULE_GUID_SIZE], struct mdb *ret);

/* Appends the program that gives a method's lines. */
void mdb_copy_table(const struct mdb *mdb, uint32_t row, struct buffer *table);
/* Decodes what mdb_copy_table() gave. False if that is damaged. */
bool mdb_decode_table(struct cursor table, line_point_list *points);
/* Appends a source file's path, without a NUL. False if it is damaged or too long. */
bool mdb_spell_document(const struct mdb *mdb, uint32_t document, struct buffer *path);
