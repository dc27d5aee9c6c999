/* Decodes a code object's line table and strings. */
#include "runtimes/cpython/cpython.h"
#include "symbols/symbol_detail.h"

/* An entry of co_linetable begins with a byte that holds its form and its length. */
#define ENTRY_BEGINS 0x80
#define ENTRY_FORM(byte) ((byte) >> 3 & 15)
#define ENTRY_UNITS(byte) (((byte)&7) + 1U)
#define VARINT_BITS 6
#define VARINT_MORE (1 << VARINT_BITS)

enum {
    FORM_ONE_LINE = 10,
    FORM_NO_COLUMNS = 13,
    FORM_LONG,
    FORM_NO_LOCATION
};

static uint8_t take_byte(struct cursor *cursor)
{
    const uint8_t *byte = cursor_take(cursor, 1);

    return byte ? *byte : 0;
}

static int64_t take_signed(struct cursor *table)
{
    int64_t value = 0;

    for (unsigned shift = 0, byte = VARINT_MORE; byte & VARINT_MORE && shift < 32;
         shift += VARINT_BITS) {
        byte = take_byte(table);
        value |= (int64_t)(byte % VARINT_MORE) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* The next entry that is not just columns. Its number is 0 if it has no line. */
static bool take_entry(struct cursor *table, int64_t *line, struct span *entry)
{
    while (table->left && !table->failed) {
        uint8_t byte = take_byte(table), form = ENTRY_FORM(byte);

        if (!(byte & ENTRY_BEGINS))
            continue;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            *line += take_signed(table);
        else if (form >= FORM_ONE_LINE && form < FORM_NO_COLUMNS)
            *line += form - FORM_ONE_LINE;

        bool known = form != FORM_NO_LOCATION && !table->failed && *line == (uint32_t)*line;

        *entry = (struct span){entry->offset + entry->size, ENTRY_UNITS(byte), known ? *line : 0};
        return true;
    }
    return false;
}

uint32_t cpython_line(struct cursor table, int32_t first_line, uint32_t index)
{
    int64_t line = first_line;

    for (struct span entry = {}; take_entry(&table, &line, &entry);)
        if (index - entry.offset < entry.size)
            return entry.number;
    return 0;
}

void cpython_add_lines(struct cursor table, int32_t first_line, struct buffer *details)
{
    AUTO_VECTOR span_list lines = {};
    int64_t line = first_line;
    struct span *last = NULL;

    for (struct span entry = {.offset = 1}; take_entry(&table, &line, &entry);) {
        if (last && last->number == entry.number)
            last->size += entry.size;
        else
            last = entry.number ? VECTOR_PUSH(&lines, entry) : NULL;
    }
    symbol_detail_add_spans(details, DETAIL_LINES, &lines);
}

char *cpython_utf8(struct cursor text, unsigned width)
{
    struct buffer out = {};

    for (const void *next;
         width && width <= sizeof(uint32_t) && (next = cursor_take(&text, width));) {
        uint32_t c = 0;

        memcpy(&c, next, width);

        /* A byte of a file's name that was not UTF-8 is kept as a lone surrogate. */
        if (c >= 0xdc80 && c <= 0xdcff)
            BUFFER_ADD(&out, (uint8_t){c});
        else
            buffer_add_utf8(&out, c ?: '?');
    }
    buffer_add(&out, "", 1);
    return out.data;
}

char *cpython_spell_function(const struct cpython_copy *copy, const struct cpython_code *code,
                             const char *file)
{
    AUTO_FREE char *function =
        cpython_utf8(cpython_text_of(copy, code->qualname), code->qualname.width);

    return xprintf("py::%s:%s", function, file);
}
