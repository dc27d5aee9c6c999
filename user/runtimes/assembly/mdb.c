#include "runtimes/assembly/mdb.h"

#include <dwarf.h>

#include "runtimes/assembly/metadata.h"

#define MDB_MAGIC 0x45e82623fd7fa614
#define MDB_VERSION 50

/* A method's lines are a DWARF line program, always with these parameters. */
#define LINE_BASE (-1)
#define LINE_RANGE 8
#define OPCODE_BASE 9
#define TOGGLE_HIDDEN 0x40 /* an extended opcode of Mono's own */
#define LINE_HIDDEN 0xfeefee

struct table_place {
    uint32_t count, offset, size;
};

struct header {
    uint64_t magic;
    uint32_t major, minor;
    uint8_t guid[MODULE_GUID_SIZE];
    uint32_t file_size, data_offset, data_size;
    struct table_place units, sources, methods;
    uint32_t type_count;
    struct table_place scopes;
    int32_t line_base, line_range, opcode_base;
};

struct source_entry {
    uint32_t index, path_offset;
};

/* They are sorted by token. */
struct method_entry {
    uint32_t token, data_offset, program_offset;
};

static struct cursor rest_from(struct cursor bytes, uint32_t offset)
{
    cursor_take(&bytes, offset);
    return bytes;
}

static struct cursor find_table(struct cursor bytes, struct table_place place, size_t entry_size)
{
    struct cursor rest = rest_from(bytes, place.offset);
    const char *entries = cursor_take(&rest, place.count * entry_size);

    return (struct cursor){entries, rest.failed ? 0 : place.count * entry_size, rest.failed};
}

int mdb_parse(struct cursor bytes, const uint8_t guid[MODULE_GUID_SIZE], struct mdb *ret)
{
    struct header header;

    if (bytes.left < sizeof(header))
        return -EUCLEAN;
    memcpy(&header, bytes.data, sizeof(header));
    *ret = (struct mdb){bytes, find_table(bytes, header.sources, sizeof(struct source_entry)),
                        find_table(bytes, header.methods, sizeof(struct method_entry))};
    if (header.magic != MDB_MAGIC || header.major != MDB_VERSION || header.file_size > bytes.left ||
        header.line_base != LINE_BASE || header.line_range != LINE_RANGE ||
        header.opcode_base != OPCODE_BASE || ret->sources.failed || ret->methods.failed)
        return -EUCLEAN;
    return memcmp(header.guid, guid, MODULE_GUID_SIZE) == 0 ? 0 : -ESTALE;
}

/* Runs a line program up to its end, where it leaves the cursor. */
static bool run_program(struct cursor *program, line_point_list *points)
{
    uint32_t il_offset = 0, document = 1, line = 1;
    bool hidden = false;

    for (const uint8_t *opcode; (opcode = cursor_take(program, 1));) {
        if (*opcode == 0) {
            struct cursor extended = cursor_block(program);
            uint64_t what = cursor_varint(&extended);

            if (what == DW_LNE_end_sequence)
                return true;
            hidden ^= what == TOGGLE_HIDDEN;
        } else if (*opcode == DW_LNS_advance_pc) {
            il_offset += cursor_varint(program);
        } else if (*opcode == DW_LNS_advance_line) {
            line += cursor_varint(program); /* a step back is written as 32 bits, and wraps */
        } else if (*opcode == DW_LNS_set_file) {
            document = cursor_varint(program);
        } else if (*opcode == DW_LNS_const_add_pc) {
            il_offset += (UINT8_MAX - OPCODE_BASE) / LINE_RANGE;
        } else if (*opcode >= OPCODE_BASE) {
            il_offset += (*opcode - OPCODE_BASE) / LINE_RANGE;
            line += LINE_BASE + (*opcode - OPCODE_BASE) % LINE_RANGE;
        } else if (*opcode != DW_LNS_copy) {
            return false;
        }
        if (*opcode != DW_LNS_copy && *opcode < OPCODE_BASE)
            continue;
        if (points->count && il_offset < points->items[points->count - 1].il_offset)
            return false;
        VECTOR_PUSH(points, hidden || line == LINE_HIDDEN || line > INT32_MAX
                                ? (struct line_point){il_offset}
                                : (struct line_point){il_offset, document, line});
    }
    return false;
}

static int compare_token(const void *token, const void *entry)
{
    struct method_entry method;

    memcpy(&method, entry, sizeof(method));
    return COMPARE(*(const uint32_t *)token, method.token);
}

void mdb_copy_table(const struct mdb *mdb, uint32_t row, struct buffer *table)
{
    uint32_t token = METADATA_TOKEN(TABLE_METHOD_DEF, row);
    AUTO_VECTOR line_point_list points = {};
    struct method_entry method;
    const void *entry = bsearch(&token, mdb->methods.data, mdb->methods.left / sizeof(method),
                                sizeof(method), compare_token);

    if (!entry)
        return;
    memcpy(&method, entry, sizeof(method));

    struct cursor program = rest_from(mdb->bytes, method.program_offset);
    const char *start = program.data;

    /* Only running it tells how long it is. */
    program.left = MIN(program.left, LINE_TABLE_SIZE_MAX);
    if (method.program_offset && run_program(&program, &points))
        buffer_add(table, start, program.data - start);
}

bool mdb_decode_table(struct cursor table, line_point_list *points)
{
    return run_program(&table, points);
}

bool mdb_spell_document(const struct mdb *mdb, uint32_t document, struct buffer *path)
{
    struct source_entry source;

    if (!document || document > mdb->sources.left / sizeof(source))
        return false;
    memcpy(&source, mdb->sources.data + (document - 1) * sizeof(source), sizeof(source));

    struct cursor rest = rest_from(mdb->bytes, source.path_offset), text = cursor_block(&rest);

    if (text.failed || text.left >= LINE_PATH_MAX)
        return false;
    buffer_add(path, text.data, text.left);
    return true;
}
