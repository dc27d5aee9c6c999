/*
 * An assembly's file of lines, which is a portable PDB or an .mdb, and one method's part of it. The
 * daemon copies that part into a symbol's debug data, and jitsym decodes it. Its layout is:
 *
 *     varint   the format
 *     block    the method's table, as the file has it
 *     to the end, for each source file that it uses: a varint, its number, and its path with a NUL
 */
#pragma once

#include "runtimes/assembly/mdb.h"
#include "runtimes/assembly/pdb.h"
#include "symbols/source_table.h"
#include "symbols/symbol_detail.h"

/* The numbers are stored in journals. */
enum line_format {
    LINES_NONE,
    LINES_PDB,
    LINES_MDB
};

struct line_file {
    enum line_format format;
    struct buffer bytes;
    union {
        struct metadata pdb;
        struct mdb mdb;
    };
};

/* Appends the part for a row of the MethodDef table. False if it has no lines: drop `data` then. */
bool line_file_copy_method(const struct line_file *file, uint32_t row, struct buffer *data);
/* Gives a line to each stretch of code in `il_offsets`, from such a part. */
void line_file_decode_method(struct cursor *data, const span_list *il_offsets,
                             struct source_table *table);
