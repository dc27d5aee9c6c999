/*
 * A portable PDB, an assembly that holds one, or an .mdb; and each method's part of it, on its way
 * from the daemon to jitsym.
 */
#include "runtimes/assembly/line_file.h"
#include "fuzz.h"
#include "image.h"

#define ROWS_MAX 64
#define CODE_SIZE 256
#define MDB_GUID_OFFSET 16

static void copy_methods(const struct line_file *file)
{
    AUTO_VECTOR span_list il_offsets = {};

    for (uint32_t offset = 0; offset < CODE_SIZE; offset += 4)
        VECTOR_PUSH(&il_offsets, (struct span){offset, 4, offset});
    for (uint32_t row = 0; row <= ROWS_MAX; row++) {
        CLEANUP(source_table_free) struct source_table table = {CODE_SIZE};
        AUTO_BUFFER struct buffer part = {};

        if (!line_file_copy_method(file, row, &part))
            continue;

        struct cursor data = buffer_cursor(&part);

        /* With more, a symbol would lose its other details too. */
        REQUIRE(part.size < SYMBOL_DETAILS_MAX / 2);
        line_file_decode_method(&data, &il_offsets, &table);
        REQUIRE(!table.failed && !data.failed && !data.left);
    }
}

/* Whatever id it has is taken as the right one. */
static void read_pdb(struct cursor bytes)
{
    struct line_file file = {LINES_PDB};
    uint8_t id[PDB_ID_SIZE] = {};

    if (pdb_parse(bytes, id, &file.pdb) == -EUCLEAN)
        return;
    memcpy(id, file.pdb.pdb.data, sizeof(id));
    REQUIRE(pdb_parse(bytes, id, &file.pdb) == 0);
    copy_methods(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_image assembly = fuzz_image(data, size);
    AUTO_BUFFER struct buffer embedded = {};
    struct line_file file = {LINES_MDB};
    struct pdb_reference reference;
    struct image image;

    read_pdb(assembly.bytes);
    if (size >= MDB_GUID_OFFSET + MODULE_GUID_SIZE &&
        mdb_parse(assembly.bytes, data + MDB_GUID_OFFSET, &file.mdb) == 0)
        copy_methods(&file);
    if (image_parse(&assembly.source, &image) == 0 &&
        pdb_read_reference(&image, &assembly.source, &reference) == 0 &&
        pdb_unpack(&image, &assembly.source, reference.embedded, MIB, &embedded) == 0)
        read_pdb(buffer_cursor(&embedded));
    return 0;
}
