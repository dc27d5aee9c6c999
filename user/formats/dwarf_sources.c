#include "formats/dwarf_sources.h"

#include <dwarf.h>

#include "base/hash.h"
#include "base/text.h"

#define VERSION 4

enum abbreviation {
    ABBREVIATION_UNIT = 1,
    ABBREVIATION_NAME, /* a function as such, to which its inlined copies refer */
    ABBREVIATION_FUNCTION,
    ABBREVIATION_INLINED,
};

struct numbered_text {
    uint32_t number;
    UT_hash_handle hh;
    char text[];
};

struct writer {
    struct buffer *info;
    struct buffer line_header, line_steps;
    struct numbered_text *files;     /* by their place in the line table's header */
    struct numbered_text *functions; /* by their offset in the unit */

    /* The entries that hold the instruction at hand, outermost first. */
    struct open_entry {
        const struct source_scope *scope;
        uint64_t start;
        size_t size_at; /* where its size goes, once that is known */
    } open[SOURCE_DEPTH_MAX];
    size_t open_count;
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

/* A new one has the number 0. */
static struct numbered_text *find_or_add(struct numbered_text **set, const char *text)
{
    size_t length = strlen(text);
    struct numbered_text *entry;

    HASH_FIND(hh, *set, text, length, entry);
    if (!entry) {
        entry = must_have(calloc(1, sizeof(*entry) + length + 1));
        memcpy(entry->text, text, length);
        HASH_ADD(hh, *set, text, length, entry);
    }
    return entry;
}

static void free_texts(struct numbered_text **set)
{
    HASH_FREE(*set, entry);
}

static void add_clean(struct buffer *out, const char *text)
{
    char *room = buffer_reserve(out, SYMBOL_TEXT_MAX + 1);

    out->size += text_clean(room, SYMBOL_TEXT_MAX + 1, text, strlen(text)) + 1;
}

/*
 * perf ends a path at its first colon. So a URL loses its "file://", and `D:\src\a.cs` and
 * `node:fs` are written as `/D/src/a.cs` and `/node/fs`.
 */
static void add_path(struct buffer *out, const char *path)
{
    AUTO_FREE char *plain = xprintf("/%s", text_after(path, "file://") ?: path);
    bool has_colon = strchr(plain, ':');
    char *end = plain + 1;

    for (const char *at = end; has_colon && *at; at++)
        if (!strchr(":/\\", *at))
            *end++ = *at;
        else if (end[-1] != '/')
            *end++ = '/';
    if (has_colon)
        *end = '\0';
    add_clean(out, plain + !has_colon);
}

static uint32_t number_of_file(struct writer *writer, const char *name)
{
    struct numbered_text *file = find_or_add(&writer->files, name);

    if (!file->number) {
        file->number = HASH_COUNT(writer->files);
        add_path(&writer->line_header, name);
        buffer_add(&writer->line_header, (char[3]){}, 3); /* directory, time and size */
    }
    return file->number;
}

/* A sequence of its own, which starts at line 1. */
static void add_line(struct writer *writer, uint64_t start, uint32_t size,
                     const struct source_scope *scope)
{
    struct buffer *steps = &writer->line_steps;

    BUFFER_ADD(steps, ((uint8_t[]){0, 1 + sizeof(start), DW_LNE_set_address}));
    BUFFER_ADD(steps, start);
    add_byte(steps, DW_LNS_set_file);
    buffer_add_varint(steps, number_of_file(writer, scope->file));
    add_byte(steps, DW_LNS_advance_line);
    buffer_add_varint(steps, scope->line - 1);
    /* That operand is signed, so its last byte must not look negative. */
    if (steps->data[steps->size - 1] & 0x40) {
        steps->data[steps->size - 1] |= (char)0x80;
        add_byte(steps, 0);
    }
    BUFFER_ADD(steps, ((uint8_t[]){DW_LNS_copy, DW_LNS_advance_pc}));
    buffer_add_varint(steps, size);
    BUFFER_ADD(steps, ((uint8_t[]){0, 1, DW_LNE_end_sequence}));
}

/* Only while no entry is open. */
static void add_names(struct writer *writer, const struct source_table *table)
{
    VECTOR_FOREACH (scope, &table->scopes) {
        struct numbered_text *name =
            scope->caller ? find_or_add(&writer->functions, scope->function) : NULL;

        if (name && !name->number) {
            name->number = writer->info->size;
            add_byte(writer->info, ABBREVIATION_NAME);
            add_clean(writer->info, name->text);
            add_byte(writer->info, DW_INL_inlined);
        }
    }
}

static void close_entries(struct writer *writer, size_t kept, uint64_t end)
{
    while (writer->open_count > kept) {
        const struct open_entry *entry = &writer->open[--writer->open_count];

        memcpy(writer->info->data + entry->size_at, &(uint32_t){end - entry->start},
               sizeof(uint32_t));
        add_byte(writer->info, 0);
    }
}

/* perf takes a function whose name is not its ELF symbol's for an inlined one. */
static void open_entry(struct writer *writer, const struct source_table *table,
                       const struct source_scope *scope, const char *symbol, uint64_t start)
{
    const struct source_scope *call = source_table_scope(table, scope->caller);
    struct buffer *info = writer->info;

    add_byte(info, call ? ABBREVIATION_INLINED : ABBREVIATION_FUNCTION);
    BUFFER_ADD(info, start);
    writer->open[writer->open_count++] = (struct open_entry){scope, start, info->size};
    BUFFER_ADD(info, (uint32_t){0});
    if (!call) {
        add_clean(info, scope->function ?: symbol);
        return;
    }
    BUFFER_ADD(info, find_or_add(&writer->functions, scope->function)->number);
    buffer_add_varint(info, call->file ? number_of_file(writer, call->file) : 0);
    buffer_add_varint(info, call->line);
}

/* Whether two scopes, whose callers are of one entry, are of one entry too. */
static bool is_same_call(const struct source_table *table, const struct source_scope *a,
                         const struct source_scope *b)
{
    const struct source_scope *from_a = source_table_scope(table, a->caller);
    const struct source_scope *from_b = source_table_scope(table, b->caller);

    return a->function == b->function &&
           (!from_a || (from_a->file == from_b->file && from_a->line == from_b->line));
}

static void add_code(struct writer *writer, const struct symbol *symbol, uint64_t place,
                     const struct source_table *table)
{
    uint64_t end = 0;

    add_names(writer, table);
    VECTOR_FOREACH (span, &table->spans) {
        const struct source_scope *innermost = source_table_scope(table, span->scope);
        const struct source_scope *chain[SOURCE_DEPTH_MAX];
        uint64_t start = place + span->offset;
        size_t kept = 0;

        SOURCE_SCOPE_FOREACH (scope, table, innermost)
            chain[scope->depth] = scope;
        while (start == end && kept < writer->open_count && kept <= innermost->depth &&
               is_same_call(table, writer->open[kept].scope, chain[kept]))
            kept++;
        close_entries(writer, kept, end);
        while (kept <= innermost->depth)
            open_entry(writer, table, chain[kept++], symbol->name, start);
        if (innermost->file)
            add_line(writer, start, span->size, innermost);
        end = start + span->size;
    }
    close_entries(writer, 0, end);
}

static void add_abbreviations(struct buffer *out)
{
    /* clang-format off */
    static const uint8_t bytes[] = {
        ABBREVIATION_UNIT, DW_TAG_compile_unit, DW_CHILDREN_yes,
        DW_AT_stmt_list, DW_FORM_sec_offset, DW_AT_low_pc, DW_FORM_addr,
        DW_AT_high_pc, DW_FORM_addr, 0, 0,

        ABBREVIATION_NAME, DW_TAG_subprogram, DW_CHILDREN_no,
        DW_AT_linkage_name, DW_FORM_string, DW_AT_inline, DW_FORM_data1, 0, 0,

        ABBREVIATION_FUNCTION, DW_TAG_subprogram, DW_CHILDREN_yes,
        DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_data4,
        DW_AT_linkage_name, DW_FORM_string, 0, 0,

        ABBREVIATION_INLINED, DW_TAG_inlined_subroutine, DW_CHILDREN_yes,
        DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_data4,
        DW_AT_abstract_origin, DW_FORM_ref4,
        DW_AT_call_file, DW_FORM_udata, DW_AT_call_line, DW_FORM_udata, 0, 0,
        0,
    };
    /* clang-format on */

    BUFFER_ADD(out, bytes);
}

static void finish_lines(struct writer *writer, struct buffer *out)
{
    AUTO_BUFFER struct buffer unit = {};

    add_byte(&writer->line_header, 0);
    BUFFER_ADD(&unit, (uint16_t){VERSION});
    add_sized(&unit, &writer->line_header);
    buffer_add(&unit, writer->line_steps.data, writer->line_steps.size);
    add_sized(out, &unit);
}

void dwarf_sources_encode(const struct table *code, uint64_t end, source_decoder *decode,
                          const struct dwarf_sections *out)
{
    /*
     * Instruction length, operations, is_stmt, line base and range, no special opcodes used, the
     * operand counts of the standard ones, and no directories.
     */
    static const uint8_t fixed[] = {1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0};
    struct __attribute__((packed)) {
        uint32_t size;
        uint16_t version;
        uint32_t abbreviations;
        uint8_t address_size, abbreviation;
        uint32_t stmt_list;
        uint64_t low_pc, high_pc;
    } unit = {0, VERSION, 0, sizeof(uint64_t), ABBREVIATION_UNIT, 0, 0, end};
    struct writer writer = {out->info};

    add_abbreviations(out->abbreviations);
    BUFFER_ADD(out->info, unit);
    BUFFER_ADD(&writer.line_header, fixed);
    TABLE_FOREACH (range, code) {
        CLEANUP(source_table_free) struct source_table table, outline = {};

        decode(range, &table);
        if (table.has_inlined)
            source_table_outline(&table, &outline);
        add_code(&writer, range->symbol, range->start, &table);
        add_code(&writer, range->symbol, range_end(range), &outline);
    }
    add_byte(out->info, 0);
    unit.size = out->info->size - sizeof(unit.size);
    memcpy(out->info->data, &unit, sizeof(unit));
    finish_lines(&writer, out->lines);
    free_texts(&writer.files);
    free_texts(&writer.functions);
    buffer_free(&writer.line_header);
    buffer_free(&writer.line_steps);
}
