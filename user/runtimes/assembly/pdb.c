#include "runtimes/assembly/pdb.h"

#include <zlib.h>

#define DEBUG_ENTRIES_MAX 32
#define CODE_VIEW_MAGIC 0x53445352
#define EMBEDDED_MAGIC 0x4244504d
#define VERSION_PORTABLE 0x504d
#define LINE_HIDDEN 0xfeefee

enum {
    DEBUG_CODE_VIEW = 2,
    DEBUG_EMBEDDED_PDB = 17
};

struct debug_entry {
    uint32_t flags, stamp;
    uint16_t major, minor;
    uint32_t type, size, address, file_offset;
};

/* The PDB's path follows it. */
struct code_view {
    uint32_t magic;
    uint8_t guid[16];
    uint32_t age;
};

static int read_code_view(const struct image *image, struct image_source *source,
                          const struct debug_entry *entry, struct pdb_reference *ret)
{
    struct code_view view;
    size_t length = entry->size - sizeof(view);

    if (length >= sizeof(ret->path) || IMAGE_READ(image, source, entry->address, view) < 0 ||
        view.magic != CODE_VIEW_MAGIC ||
        image_read(image, source, entry->address + sizeof(view), ret->path, length) < 0)
        return -EUCLEAN;
    ret->path[length] = '\0';
    memcpy(mempcpy(ret->id, view.guid, sizeof(view.guid)), &entry->stamp, sizeof(entry->stamp));
    return 0;
}

int pdb_read_reference(const struct image *image, struct image_source *source,
                       struct pdb_reference *ret)
{
    struct debug_entry entry;
    int r = -ENOENT;

    ret->embedded = (struct image_range){};
    for (size_t i = 0; i < MIN(image->debug_directory.size / sizeof(entry), DEBUG_ENTRIES_MAX);
         i++) {
        if (IMAGE_READ(image, source, image->debug_directory.address + i * sizeof(entry), entry))
            return -EUCLEAN;
        /* A ReadyToRun image also names a PDB of its machine code, which is not portable. */
        if (entry.type == DEBUG_CODE_VIEW && entry.minor == VERSION_PORTABLE && r == -ENOENT)
            r = read_code_view(image, source, &entry, ret);
        else if (entry.type == DEBUG_EMBEDDED_PDB)
            ret->embedded = (struct image_range){entry.address, entry.size};
    }
    return r;
}

int pdb_unpack(const struct image *image, struct image_source *source, struct image_range embedded,
               size_t limit, struct buffer *ret)
{
    struct {
        uint32_t magic, size;
    } header;

    if (embedded.size < sizeof(header) || IMAGE_READ(image, source, embedded.address, header) < 0 ||
        header.magic != EMBEDDED_MAGIC)
        return -EUCLEAN;
    if (header.size > limit || embedded.size > limit)
        return -EFBIG;

    size_t size = embedded.size - sizeof(header);
    AUTO_FREE uint8_t *packed = xmalloc(size);
    z_stream stream = {.next_in = packed, .avail_in = size, .avail_out = header.size};
    int r = image_read(image, source, embedded.address + sizeof(header), packed, size);

    if (r < 0)
        return r;
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return -ENOMEM;
    stream.next_out = (uint8_t *)buffer_reserve(ret, header.size);
    r = inflate(&stream, Z_FINISH) == Z_STREAM_END ? 0 : -EUCLEAN;
    ret->size = stream.total_out;
    inflateEnd(&stream);
    return r;
}

int pdb_parse(struct cursor bytes, const uint8_t id[PDB_ID_SIZE], struct metadata *ret)
{
    if (metadata_parse(bytes.data, bytes.left, ret) < 0 || ret->pdb.left < PDB_ID_SIZE)
        return -EUCLEAN;
    return memcmp(ret->pdb.data, id, PDB_ID_SIZE) == 0 ? 0 : -ESTALE;
}

void pdb_copy_table(const struct metadata *pdb, uint32_t row, struct buffer *table)
{
    struct cursor blob = metadata_blob(pdb, TABLE_METHOD_DEBUG, row, METHOD_DEBUG_POINTS);

    if (!blob.left || blob.left > LINE_TABLE_SIZE_MAX)
        return;
    buffer_add_varint(table, metadata_cell(pdb, TABLE_METHOD_DEBUG, row, METHOD_DEBUG_DOCUMENT));
    buffer_add(table, blob.data, blob.left);
}

/* Each record gives differences from the one before, except that the first of its kind cannot. */
bool pdb_decode_table(struct cursor table, line_point_list *points)
{
    uint32_t document = cursor_varint(&table);
    int64_t il_offset = 0, line = 0, column = 0;

    metadata_number(&table);                        /* the signature of its locals */
    document = document ?: metadata_number(&table); /* if it has several */
    for (bool first = true; table.left && !table.failed; first = false) {
        uint32_t step = metadata_number(&table);

        if (!step && !first) {
            document = metadata_number(&table);
            continue;
        }
        il_offset += step;

        /* How far the statement reaches. The width is signed if it spans lines, and is not used. */
        uint32_t height = metadata_number(&table), width = metadata_number(&table);
        bool hidden = !height && !width;

        if (!hidden && line) {
            line += metadata_signed_number(&table);
            column += metadata_signed_number(&table);
        } else if (!hidden) {
            line = metadata_number(&table);
            column = metadata_number(&table);
        }
        if (il_offset > INT32_MAX || line > INT32_MAX || column < 0 || column > UINT16_MAX ||
            (!hidden && line <= 0))
            return false;
        VECTOR_PUSH(points, hidden || line == LINE_HIDDEN
                                ? (struct line_point){il_offset}
                                : (struct line_point){il_offset, document, line, column});
    }
    return !table.failed;
}

/* A path is stored as a separator, and the blobs between which that goes. */
bool pdb_spell_document(const struct metadata *pdb, uint32_t document, struct buffer *path)
{
    struct cursor parts = metadata_blob(pdb, TABLE_DOCUMENT, document, DOCUMENT_NAME);
    const char *separator = cursor_take(&parts, 1);
    size_t end = path->size + LINE_PATH_MAX;

    if (!separator || parts.left > LINE_PATH_MAX)
        return false;
    while (parts.left) {
        struct cursor part = metadata_blob_at(pdb, metadata_number(&parts));

        if (parts.failed || part.failed || path->size + part.left >= end)
            return false;
        buffer_add(path, part.data, part.left);
        buffer_add(path, separator, parts.left && *separator);
    }
    return true;
}
