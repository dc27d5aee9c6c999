#include "runtimes/assembly/line_file.h"

#define DOCUMENTS_MAX 256 /* of one method; an initializer has one for each part of its class */

struct document {
    uint32_t number;
    const char *path;
};

typedef VECTOR(struct document) document_list;

static const struct document *find_document(const document_list *documents, uint32_t number)
{
    VECTOR_FOREACH (document, documents)
        if (document->number == number)
            return document;
    return NULL;
}

static bool decode_table(uint64_t format, struct cursor table, line_point_list *points)
{
    return format == LINES_PDB ? pdb_decode_table(table, points)
                               : format == LINES_MDB && mdb_decode_table(table, points);
}

static bool copy_document(const struct line_file *file, uint32_t number, struct buffer *data)
{
    AUTO_BUFFER struct buffer path = {};
    bool whole = file->format == LINES_PDB ? pdb_spell_document(&file->pdb, number, &path)
                                           : mdb_spell_document(&file->mdb, number, &path);

    if (!whole || !path.size || memchr(path.data, '\0', path.size))
        return false;
    buffer_add_varint(data, number);
    buffer_add(data, path.data, path.size);
    buffer_add(data, "", 1);
    return true;
}

bool line_file_copy_method(const struct line_file *file, uint32_t row, struct buffer *data)
{
    AUTO_VECTOR document_list copied = {};
    AUTO_VECTOR line_point_list points = {};
    AUTO_BUFFER struct buffer table = {};

    if (file->format == LINES_PDB)
        pdb_copy_table(&file->pdb, row, &table);
    else if (file->format == LINES_MDB)
        mdb_copy_table(&file->mdb, row, &table);
    if (!decode_table(file->format, buffer_cursor(&table), &points))
        return false;
    buffer_add_varint(data, file->format);
    buffer_add_block(data, table.data, table.size);
    VECTOR_FOREACH (point, &points) {
        if (!point->line || find_document(&copied, point->document))
            continue;
        if (copied.count == DOCUMENTS_MAX || !copy_document(file, point->document, data))
            return false;
        VECTOR_PUSH(&copied, (struct document){point->document});
    }
    return copied.count;
}

void line_file_decode_method(struct cursor *data, const span_list *il_offsets,
                             struct source_table *table)
{
    AUTO_VECTOR document_list documents = {};
    AUTO_VECTOR line_point_list points = {};
    uint64_t format = cursor_varint(data);

    table->failed |= !decode_table(format, cursor_block(data), &points);
    while (data->left && documents.count < DOCUMENTS_MAX) {
        uint32_t number = cursor_varint(data);

        VECTOR_PUSH(&documents, (struct document){number, cursor_text(data)});
    }

    const struct line_point *last = NULL;
    uint32_t scope = 0;

    VECTOR_FOREACH (span, il_offsets) {
        size_t begun = VECTOR_PARTITION(point, &points, point->il_offset <= span->number);
        const struct line_point *point = begun ? &points.items[begun - 1] : NULL;
        const struct document *document =
            point && point->line ? find_document(&documents, point->document) : NULL;

        if (!document)
            continue;
        if (point != last)
            scope = source_table_add_scope(table, (struct source_scope){.file = document->path,
                                                                        .line = point->line,
                                                                        .column = point->column});
        source_table_add_span(table, span->offset, (uint64_t)span->offset + span->size, scope);
        last = point;
    }
}
