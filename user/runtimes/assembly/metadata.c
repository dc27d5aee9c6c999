/* The streams and tables of ECMA-335, partition II, sections 22 and 24. */
#include "runtimes/assembly/metadata.h"

#include <errno.h>

#include "base/text.h"

#define METADATA_MAGIC 0x424a5342
#define ROWS_MAX 0xffffff
#define TABLE_METHOD_POINTER 0x05
#define NO_TABLE 0x3f
#define TYPE_IS_NESTED 0x6 /* any of these bits, in its visibility */

enum {
    WIDE_STRINGS = 1,
    WIDE_GUIDS = 2,
    WIDE_BLOBS = 4,
    EXTRA_DATA = 0x40
};

/* A column is an index into the table of that number, or one of these. */
enum {
    U16 = TABLES_MAX,
    U32,
    STRING,
    GUID,
    BLOB,
    TYPE_DEF_OR_REF,
    HAS_CONSTANT,
    HAS_ATTRIBUTE,
    HAS_MARSHAL,
    HAS_SECURITY,
    MEMBER_PARENT,
    HAS_SEMANTICS,
    METHOD_DEF_OR_REF,
    MEMBER_FORWARDED,
    IMPLEMENTATION,
    ATTRIBUTE_TYPE,
    SCOPE,
};

struct list {
    uint8_t count, items[22];
};

#define LIST(...)                         \
    {                                     \
        sizeof((uint8_t[]){__VA_ARGS__}), \
        {                                 \
            __VA_ARGS__                   \
        }                                 \
    }

/* The tables that each kind of coded index can name. */
static const struct list choices[] = {
    [TYPE_DEF_OR_REF] = LIST(0x02, 0x01, 0x1b),
    [HAS_CONSTANT] = LIST(0x04, 0x08, 0x17),
    [HAS_ATTRIBUTE] = LIST(0x06, 0x04, 0x01, 0x02, 0x08, 0x09, 0x0a, 0x00, 0x0e, 0x17, 0x14, 0x11,
                           0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27, 0x28, 0x2a, 0x2c, 0x2b),
    [HAS_MARSHAL] = LIST(0x04, 0x08),
    [HAS_SECURITY] = LIST(0x02, 0x06, 0x20),
    [MEMBER_PARENT] = LIST(0x02, 0x01, 0x1a, 0x06, 0x1b),
    [HAS_SEMANTICS] = LIST(0x14, 0x17),
    [METHOD_DEF_OR_REF] = LIST(0x06, 0x0a),
    [MEMBER_FORWARDED] = LIST(0x04, 0x06),
    [IMPLEMENTATION] = LIST(0x26, 0x23, 0x27),
    [ATTRIBUTE_TYPE] = LIST(NO_TABLE, NO_TABLE, 0x06, 0x0a, NO_TABLE),
    [SCOPE] = LIST(0x00, 0x1a, 0x23, 0x01),
};

/* Tables lie end to end, so each is needed to find the next. */
static const struct list schema[TABLE_METHOD_DEBUG + 1] = {
    [0x00] = LIST(U16, STRING, GUID, GUID, GUID),                       /* Module */
    [0x01] = LIST(SCOPE, STRING, STRING),                               /* TypeRef */
    [0x02] = LIST(U32, STRING, STRING, TYPE_DEF_OR_REF, 0x04, 0x06),    /* TypeDef */
    [0x03] = LIST(0x04),                                                /* FieldPtr */
    [0x04] = LIST(U16, STRING, BLOB),                                   /* Field */
    [0x05] = LIST(0x06),                                                /* MethodPtr */
    [0x06] = LIST(U32, U16, U16, STRING, BLOB, 0x08),                   /* MethodDef */
    [0x07] = LIST(0x08),                                                /* ParamPtr */
    [0x08] = LIST(U16, U16, STRING),                                    /* Param */
    [0x09] = LIST(0x02, TYPE_DEF_OR_REF),                               /* InterfaceImpl */
    [0x0a] = LIST(MEMBER_PARENT, STRING, BLOB),                         /* MemberRef */
    [0x0b] = LIST(U16, HAS_CONSTANT, BLOB),                             /* Constant */
    [0x0c] = LIST(HAS_ATTRIBUTE, ATTRIBUTE_TYPE, BLOB),                 /* CustomAttribute */
    [0x0d] = LIST(HAS_MARSHAL, BLOB),                                   /* FieldMarshal */
    [0x0e] = LIST(U16, HAS_SECURITY, BLOB),                             /* DeclSecurity */
    [0x0f] = LIST(U16, U32, 0x02),                                      /* ClassLayout */
    [0x10] = LIST(U32, 0x04),                                           /* FieldLayout */
    [0x11] = LIST(BLOB),                                                /* StandAloneSig */
    [0x12] = LIST(0x02, 0x14),                                          /* EventMap */
    [0x13] = LIST(0x14),                                                /* EventPtr */
    [0x14] = LIST(U16, STRING, TYPE_DEF_OR_REF),                        /* Event */
    [0x15] = LIST(0x02, 0x17),                                          /* PropertyMap */
    [0x16] = LIST(0x17),                                                /* PropertyPtr */
    [0x17] = LIST(U16, STRING, BLOB),                                   /* Property */
    [0x18] = LIST(U16, 0x06, HAS_SEMANTICS),                            /* MethodSemantics */
    [0x19] = LIST(0x02, METHOD_DEF_OR_REF, METHOD_DEF_OR_REF),          /* MethodImpl */
    [0x1a] = LIST(STRING),                                              /* ModuleRef */
    [0x1b] = LIST(BLOB),                                                /* TypeSpec */
    [0x1c] = LIST(U16, MEMBER_FORWARDED, STRING, 0x1a),                 /* ImplMap */
    [0x1d] = LIST(U32, 0x04),                                           /* FieldRVA */
    [0x1e] = LIST(U32, U32),                                            /* EncLog */
    [0x1f] = LIST(U32),                                                 /* EncMap */
    [0x20] = LIST(U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING),  /* Assembly */
    [0x21] = LIST(U32),                                                 /* AssemblyProcessor */
    [0x22] = LIST(U32, U32, U32),                                       /* AssemblyOS */
    [0x23] = LIST(U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB), /* AssemblyRef */
    [0x24] = LIST(U32, 0x23),                                           /* AssemblyRefProcessor */
    [0x25] = LIST(U32, U32, U32, 0x23),                                 /* AssemblyRefOS */
    [0x26] = LIST(U32, STRING, BLOB),                                   /* File */
    [0x27] = LIST(U32, U32, STRING, STRING, IMPLEMENTATION),            /* ExportedType */
    [0x28] = LIST(U32, U32, STRING, IMPLEMENTATION),                    /* ManifestResource */
    [0x29] = LIST(0x02, 0x02),                                          /* NestedClass */
    /* No file has both these and any of the tables before them, so the gap does no harm. */
    [0x30] = LIST(BLOB, GUID, BLOB, GUID), /* Document */
    [0x31] = LIST(0x30, BLOB),             /* MethodDebugInformation */
};

struct root_header {
    uint32_t magic, version, reserved, text_size;
};

struct tables_header {
    uint32_t reserved;
    uint8_t major, minor, heap_sizes, padding;
    uint64_t present, sorted;
};

static void take(struct cursor *cursor, void *ret, size_t size)
{
    const void *data = cursor_take(cursor, size);

    memset(ret, 0, size);
    if (data)
        memcpy(ret, data, size);
}

#define TAKE_INTO(cursor, object) take(cursor, &(object), sizeof(object))

static bool is_wide(const struct metadata *metadata, uint8_t heap_sizes, uint8_t column)
{
    if (column < TABLES_MAX)
        return metadata->tables[column].count > UINT16_MAX;
    if (column <= U32)
        return column == U32;
    if (column <= BLOB)
        return heap_sizes & (column == STRING ? WIDE_STRINGS
                             : column == GUID ? WIDE_GUIDS
                                              : WIDE_BLOBS);

    const struct list *tables = &choices[column];
    uint32_t most = 0, room = UINT16_MAX;

    for (unsigned tags = 1; tags < tables->count; tags *= 2)
        room /= 2;
    for (size_t i = 0; i < tables->count; i++)
        most = MAX(most, metadata->tables[tables->items[i]].count);
    return most > room;
}

static int parse_tables(struct cursor stream, struct metadata *metadata)
{
    struct tables_header header;

    TAKE_INTO(&stream, header);
    for (size_t i = 0; i < TABLES_MAX; i++) {
        if (header.present >> i & 1)
            TAKE_INTO(&stream, metadata->tables[i].count);
        if (metadata->tables[i].count > ROWS_MAX)
            return -EUCLEAN;
    }
    if (header.heap_sizes & EXTRA_DATA)
        cursor_take(&stream, sizeof(uint32_t));
    for (size_t i = 0; i < ARRAY_SIZE(schema); i++) {
        struct metadata_rows *table = &metadata->tables[i];

        for (size_t column = 0; column < schema[i].count; column++) {
            table->size += is_wide(metadata, header.heap_sizes, schema[i].items[column]) ? 4 : 2;
            table->offsets[column + 1] = table->size;
        }
        table->data = cursor_take(&stream, (size_t)table->count * table->size);
    }
    return stream.failed ? -EUCLEAN : 0;
}

int metadata_parse(const void *data, size_t size, struct metadata *ret)
{
    struct cursor root = {data, size}, tables = {.failed = true};
    struct metadata metadata = {};
    struct root_header header;
    struct {
        uint16_t flags, count;
    } streams;

    TAKE_INTO(&root, header);
    cursor_take(&root, header.text_size);
    TAKE_INTO(&root, streams);
    for (size_t i = 0; i < streams.count && !root.failed; i++) {
        struct {
            uint32_t offset, size;
        } place;

        TAKE_INTO(&root, place);

        const char *name = cursor_text(&root);

        cursor_take(&root, 3 - strlen(name) % 4);
        if (place.offset > size || place.size > size - place.offset)
            return -EUCLEAN;

        struct cursor stream = {(const char *)data + place.offset, place.size};

        if (text_equal(name, "#~") || text_equal(name, "#-"))
            tables = stream;
        else if (text_equal(name, "#Strings"))
            metadata.strings = stream;
        else if (text_equal(name, "#Blob"))
            metadata.blobs = stream;
        else if (text_equal(name, "#Pdb"))
            metadata.pdb = stream;
    }

    bool strings_end = metadata.strings.left && !metadata.strings.data[metadata.strings.left - 1];

    /* Lines need no strings. A PDB may have none, and Mono.Cecil pads them with leftovers. */
    if (metadata.pdb.left)
        metadata.strings = (struct cursor){};
    if (header.magic != METADATA_MAGIC || root.failed || !(strings_end || metadata.pdb.left) ||
        parse_tables(tables, &metadata) < 0)
        return -EUCLEAN;
    *ret = metadata;
    return 0;
}

void metadata_begin_emitted_table(struct metadata *metadata, enum metadata_table table,
                                  size_t row_size)
{
    metadata->emitted = true;
    metadata->tables[table] = (struct metadata_rows){};
    /* Its indexes all have the same size. */
    for (unsigned index_size = 2; index_size <= 4; index_size += 2) {
        struct metadata_rows rows = {};

        for (size_t column = 0; column < schema[table].count; column++) {
            uint8_t kind = schema[table].items[column];

            rows.size += kind == U16 ? 2 : kind == U32 ? 4 : index_size;
            rows.offsets[column + 1] = rows.size;
        }
        if (rows.size == row_size)
            metadata->tables[table] = rows;
    }
}

static bool has_row(const struct metadata *metadata, enum metadata_table table, uint32_t row)
{
    return metadata && row >= 1 && row <= metadata->tables[table].count;
}

uint32_t metadata_cell(const struct metadata *metadata, enum metadata_table table, uint32_t row,
                       enum metadata_column column)
{
    uint32_t value = 0;

    if (has_row(metadata, table, row)) {
        const struct metadata_rows *rows = &metadata->tables[table];

        memcpy(&value, rows->data + (size_t)(row - 1) * rows->size + rows->offsets[column],
               rows->offsets[column + 1] - rows->offsets[column]);
    }
    return value;
}

const char *metadata_string(const struct metadata *metadata, enum metadata_table table,
                            uint32_t row, enum metadata_column column)
{
    uint32_t offset = metadata_cell(metadata, table, row, column);

    return has_row(metadata, table, row) && offset < metadata->strings.left
               ? metadata->strings.data + offset
               : NULL;
}

struct cursor metadata_blob(const struct metadata *metadata, enum metadata_table table,
                            uint32_t row, enum metadata_column column)
{
    if (!has_row(metadata, table, row))
        return (struct cursor){.failed = true};
    return metadata_blob_at(metadata, metadata_cell(metadata, table, row, column));
}

struct cursor metadata_blob_at(const struct metadata *metadata, uint32_t offset)
{
    struct cursor heap = metadata->blobs;

    cursor_take(&heap, offset);

    size_t size = metadata_number(&heap);
    const char *data = cursor_take(&heap, size);

    return heap.failed ? (struct cursor){.failed = true} : (struct cursor){data, size};
}

uint32_t metadata_enclosing_type(const struct metadata *metadata, uint32_t type)
{
    for (uint32_t low = 1, high = metadata ? metadata->tables[TABLE_NESTED_CLASS].count : 0;
         low <= high;) {
        uint32_t row = (low + high) / 2;
        uint32_t nested = metadata_cell(metadata, TABLE_NESTED_CLASS, row, NESTED_CLASS_NESTED);

        if (nested == type)
            return metadata_cell(metadata, TABLE_NESTED_CLASS, row, NESTED_CLASS_ENCLOSING);
        if (nested < type)
            low = row + 1;
        else
            high = row - 1;
    }
    return metadata && metadata->emitted &&
                   metadata_cell(metadata, TABLE_TYPE_DEF, type, TYPE_DEF_FLAGS) & TYPE_IS_NESTED
               ? METADATA_UNKNOWN_ROW
               : 0;
}

bool metadata_type_has_method(const struct metadata *metadata, uint32_t type, uint32_t method)
{
    if (!has_row(metadata, TABLE_TYPE_DEF, type) || !has_row(metadata, TABLE_METHOD_DEF, method))
        return false;
    if (metadata->emitted || metadata->tables[TABLE_METHOD_POINTER].count)
        return true; /* edited metadata, in which a type's methods are not one run */
    return method >= metadata_cell(metadata, TABLE_TYPE_DEF, type, TYPE_DEF_METHODS) &&
           (!has_row(metadata, TABLE_TYPE_DEF, type + 1) ||
            method < metadata_cell(metadata, TABLE_TYPE_DEF, type + 1, TYPE_DEF_METHODS));
}

uint32_t metadata_number(struct cursor *cursor)
{
    uint8_t byte;

    TAKE_INTO(cursor, byte);

    unsigned more = byte < 0x80 ? 0 : byte < 0xc0 ? 1 : 3;
    uint32_t value = more ? byte & 0x3f : byte;

    cursor->failed |= byte >= 0xe0;
    for (; more; more--) {
        TAKE_INTO(cursor, byte);
        value = value << 8 | byte;
    }
    return value;
}

/* The sign is rotated into the lowest bit. */
int64_t metadata_signed_number(struct cursor *cursor)
{
    size_t before = cursor->left;
    uint32_t value = metadata_number(cursor);
    unsigned bits = before - cursor->left == 1 ? 6 : before - cursor->left == 2 ? 13 : 28;

    return value / 2 - (value % 2 ? 1L << bits : 0);
}
