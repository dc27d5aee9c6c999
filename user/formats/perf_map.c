#include "formats/perf_map.h"

#include "base/io.h"

#define SHORTEST_NAME 3 /* perf drops a line with less */
#define NUMBERS_SIZE (2 * 17UL)
#define READ_SIZE_MAX (256 * MIB)
#define WRITE_SIZE (64 * KIB)

static char *put_hex(char *at, uint64_t value)
{
    for (int shift = value ? (63 - __builtin_clzll(value)) & ~3 : 0; shift >= 0; shift -= 4)
        *at++ = "0123456789abcdef"[value >> shift & 0xf];
    *at++ = ' ';
    return at;
}

void perf_map_add_line(struct buffer *text, const struct range *range)
{
    const struct symbol *symbol = range->symbol;

    if (symbol->class->kind == KIND_INTERPRETED)
        return;

    char *at = buffer_reserve(text, NUMBERS_SIZE + symbol->name_length + SHORTEST_NAME + 1);

    at =
        mempcpy(put_hex(put_hex(at, range->start), range->size), symbol->name, symbol->name_length);
    for (size_t length = symbol->name_length; length < SHORTEST_NAME; length++)
        *at++ = ' ';
    *at++ = '\n';
    text->size = at - text->data;
}

int perf_map_write(int fd, const struct table *table)
{
    AUTO_BUFFER struct buffer text = {};

    TABLE_FOREACH (range, table) {
        perf_map_add_line(&text, range);
        if (text.size < WRITE_SIZE)
            continue;

        int r = write_all(fd, text.data, text.size);

        if (r < 0)
            return r;
        text.size = 0;
    }
    return write_all(fd, text.data, text.size);
}

static bool parse_line(const char *line, const struct code_class *class, struct record *ret)
{
    char *end;

    *ret = (struct record){.start = strtoull(line, &end, 16)};
    if (*end == ' ')
        ret->size = strtoull(end, &end, 16);
    if (!ret->size || ret->size > UINT32_MAX || *end++ != ' ' || !*end)
        return false;
    ret->symbol = symbol_new(&(struct symbol_parts){class, end, .name_length = strlen(end)});
    return true;
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct record *)a)->start, ((const struct record *)b)->start);
}

void perf_map_read(int fd, const struct code_class *class, struct table *table)
{
    CLEANUP(record_list_free) record_list lines = {};
    AUTO_BUFFER struct buffer text = {};
    struct record record;

    /* From a part of it, we could not tell what overlaps. */
    if (lseek(fd, 0, SEEK_SET) < 0 || read_to_end(fd, &text, READ_SIZE_MAX) < 0)
        return;
    BUFFER_ADD(&text, "");
    /* A last line without its end is still being written. */
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n")) && rest;)
        if (parse_line(line, class, &record))
            VECTOR_PUSH(&lines, record);
    VECTOR_SORT(&lines, compare_starts);
    for (size_t first = 0, after; first < lines.count; first = after) {
        uint64_t end = record_end(&lines.items[first]);
        bool agree = true;

        for (after = first + 1; after < lines.count && lines.items[after].start < end; after++) {
            agree &= symbol_same_name(lines.items[first].symbol, lines.items[after].symbol);
            end = MAX(end, record_end(&lines.items[after]));
        }
        lines.items[first].size = end - lines.items[first].start;
        if (agree)
            table_apply(table, &lines.items[first]);
    }
}
