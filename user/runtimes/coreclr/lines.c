/*
 * A method's debug data, from which jitsym gets its source lines: a varint, the runtime's major
 * version; a block, the method's bounds; and then the method's part of its PDB (line_file.h).
 */
#include "runtimes/coreclr/bounds.h"
#include "runtimes/coreclr/coreclr.h"

void coreclr_add_debug_data(struct clr *clr, const struct coreclr_method *method,
                            const struct module *module, struct buffer *details)
{
    const struct coreclr_method_head *head = &method->head;
    AUTO_BUFFER struct buffer data = {};

    /* Hot reload replaces a method's IL, of which the PDB then knows nothing. */
    if (coreclr_is_dynamic(head) || !head->bounds_size || module->editable || !module->base ||
        !metadata_type_has_method(module->metadata, method->types[0].number, head->row))
        return;

    const struct line_file *file = modules_find_lines(clr, module);

    if (!file || file->format == LINES_NONE)
        return;
    buffer_add_varint(&data, clr->layout->version);
    buffer_add_block(&data, method->bounds, head->bounds_size);
    if (line_file_copy_method(file, head->row, &data))
        symbol_detail_add(details, DETAIL_DEBUG_DATA, data.data, data.size);
}

void coreclr_decode_debug_data(const struct symbol *symbol, struct cursor *data,
                               struct source_table *table)
{
    AUTO_VECTOR span_list offsets = {};
    unsigned version = cursor_varint(data);

    bounds_decode(cursor_block(data), version, table->size, PROLOG_LEFT_OUT, &offsets);
    line_file_decode_method(data, &offsets, table);
}
