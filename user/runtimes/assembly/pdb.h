/*
 * Portable PDB files, which Roslyn and the F# compiler write. One is ECMA-335 metadata with tables
 * of its own. All bytes are untrusted, and stay the caller's.
 */
#pragma once

#include "runtimes/assembly/image.h"
#include "runtimes/assembly/line_points.h"
#include "runtimes/assembly/metadata.h"

#define PDB_ID_SIZE 20

/* What an assembly's debug directory says of its PDB. */
struct pdb_reference {
    uint8_t id[PDB_ID_SIZE];
    char path[LINE_PATH_MAX];    /* on the machine that built it */
    struct image_range embedded; /* empty if the assembly does not hold it */
};

/* -ENOENT if the assembly was built without one. */
int pdb_read_reference(const struct image *image, struct image_source *source,
                       struct pdb_reference *ret);
/* Unpacks an embedded PDB into an empty buffer. -EFBIG if it is larger than `limit`. */
int pdb_unpack(const struct image *image, struct image_source *source, struct image_range embedded,
               size_t limit, struct buffer *ret);
/* -EUCLEAN if it is damaged, and -ESTALE if it belongs to another build. */
int pdb_parse(struct cursor bytes, const uint8_t id[PDB_ID_SIZE], struct metadata *ret);

/* Appends the number of a method's first document, as a varint, and then its sequence points. */
void pdb_copy_table(const struct metadata *pdb, uint32_t row, struct buffer *table);
/* Decodes what pdb_copy_table() gave. False if that is damaged. */
bool pdb_decode_table(struct cursor table, line_point_list *points);
/* Appends a document's path, without a NUL. False if it is damaged or too long. */
bool pdb_spell_document(const struct metadata *pdb, uint32_t document, struct buffer *path);
