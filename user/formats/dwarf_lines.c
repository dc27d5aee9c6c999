#include "formats/dwarf_lines.h"

#include <dwarf.h>
#include <uthash.h>

#include "base/text.h"
#include "symbols/symbol_detail.h"

#define VERSION 4

struct source {
    size_t number;
    UT_hash_handle hh;
    char name[];
};

struct program {
    struct source *sources;
    struct buffer names, steps;
};

static void add_byte(struct buffer *out, uint8_t byte)
{
    BUFFER_ADD(out, byte);
}

/* Behind its size, as a unit or a header has it. */
static void add_sized(struct buffer *out, const struct buffer *content)
{
    BUFFER_ADD(out, (uint32_t){content->size});
    buffer_add(out, content->data, content->size);
}

static size_t number_of_source(struct program *program, const char *raw)
{
    char name[PATH_MAX];
    size_t length = text_clean(name, sizeof(name), raw, strlen(raw));
    struct source *source;

    HASH_FIND_STR(program->sources, name, source);
    if (!source) {
        source = xmalloc(sizeof(*source) + length + 1);
        memcpy(source->name, name, length + 1);
        source->number = HASH_COUNT(program->sources) + 1;
        HASH_ADD_STR(program->sources, name, source);
        buffer_add(&program->names, name, length + 1);
        buffer_add(&program->names, (char[3]){}, 3); /* directory, time and size */
    }
    return source->number;
}

/* A sequence of its own, which starts at line 1, so that spans may come in any order. */
static void add_line(struct program *program, uint64_t start, const struct span *line)
{
    struct buffer *steps = &program->steps;

    BUFFER_ADD(steps, ((uint8_t[]){0, 1 + sizeof(start), DW_LNE_set_address}));
    BUFFER_ADD(steps, (uint64_t){start + line->offset});
    add_byte(steps, DW_LNS_set_file);
    buffer_add_varint(steps, number_of_source(program, line->text));
    add_byte(steps, DW_LNS_advance_line);
    buffer_add_varint(steps, line->number - 1);
    /* That operand is signed, so its last byte must not look negative. */
    if (steps->data[steps->size - 1] & 0x40) {
        steps->data[steps->size - 1] |= (char)0x80;
        add_byte(steps, 0);
    }
    BUFFER_ADD(steps, ((uint8_t[]){DW_LNS_copy, DW_LNS_advance_pc}));
    buffer_add_varint(steps, line->size);
    BUFFER_ADD(steps, ((uint8_t[]){0, 1, DW_LNE_end_sequence}));
}

static void encode_lines(const struct table *table, struct buffer *lines)
{
    /*
     * Instruction length, operations, is_stmt, line base and range, no special opcodes used, the
     * operand counts of the standard ones, and no directories.
     */
    static const uint8_t fixed[] = {1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0};
    AUTO_BUFFER struct buffer unit = {};
    struct program program = {};
    struct source *source, *next;

    BUFFER_ADD(&program.names, fixed);
    TABLE_FOREACH (range, table) {
        AUTO_VECTOR span_list spans = {};

        symbol_lines(range->symbol, range->size, &spans);
        VECTOR_FOREACH (line, &spans)
            add_line(&program, range->start, line);
    }
    add_byte(&program.names, 0);
    BUFFER_ADD(&unit, (uint16_t){VERSION});
    add_sized(&unit, &program.names);
    buffer_add(&unit, program.steps.data, program.steps.size);
    add_sized(lines, &unit);
    HASH_ITER (hh, program.sources, source, next) {
        HASH_DEL(program.sources, source);
        free(source);
    }
    buffer_free(&program.names);
    buffer_free(&program.steps);
}

void dwarf_lines_encode(const struct table *table, uint64_t end, struct buffer *info,
                        struct buffer *abbreviations, struct buffer *lines)
{
    static const uint8_t abbreviation[] = {1,
                                           DW_TAG_compile_unit,
                                           DW_CHILDREN_no,
                                           DW_AT_stmt_list,
                                           DW_FORM_sec_offset,
                                           DW_AT_low_pc,
                                           DW_FORM_addr,
                                           DW_AT_high_pc,
                                           DW_FORM_addr,
                                           0,
                                           0,
                                           0};
    const struct __attribute__((packed)) {
        uint32_t size;
        uint16_t version;
        uint32_t abbreviations;
        uint8_t address_size, abbreviation;
        uint32_t stmt_list;
        uint64_t low_pc, high_pc;
    } unit = {sizeof(unit) - sizeof(unit.size), VERSION, 0, sizeof(uint64_t), 1, 0, 0, end};

    BUFFER_ADD(abbreviations, abbreviation);
    BUFFER_ADD(info, unit);
    encode_lines(table, lines);
}
