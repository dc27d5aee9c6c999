/* Decodes a code object's line table and strings. */
#include "runtimes/cpython/cpython.h"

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

uint32_t cpython_line(struct cursor table, int32_t first_line, uint32_t index)
{
    int64_t line = first_line;

    while (table.left && !table.failed) {
        uint8_t byte = take_byte(&table), form = ENTRY_FORM(byte);

        if (!(byte & ENTRY_BEGINS))
            continue; /* columns */
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += take_signed(&table);
        else if (form >= FORM_ONE_LINE && form < FORM_NO_COLUMNS)
            line += form - FORM_ONE_LINE;
        if (index < ENTRY_UNITS(byte))
            return form == FORM_NO_LOCATION || table.failed || line != (uint32_t)line ? 0 : line;
        index -= ENTRY_UNITS(byte);
    }
    return 0;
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
