/* Names as V8's own perf map spells them. */
#include "base/text.h"
#include "runtimes/v8/v8.h"

#define REPLACEMENT_CHARACTER 0xfffd
#define LINE_SEPARATOR "\u2028"
#define PARAGRAPH_SEPARATOR "\u2029"

static const struct code_class regexp_class = {"v8", "", KIND_REGEXP};
const struct code_class v8_stub_class = {"v8", "", KIND_STUB};

/* `*lead` is the first half of a surrogate pair, whose second may come in another run. */
static void add_utf16(struct buffer *out, uint32_t *lead, uint32_t unit)
{
    bool is_lead = unit >> 10 == 0xd800 >> 10, is_trail = unit >> 10 == 0xdc00 >> 10;

    if (*lead)
        buffer_add_utf8(out, is_trail ? 0x10000 + ((*lead & 0x3ff) << 10) + (unit & 0x3ff)
                                      : REPLACEMENT_CHARACTER);
    if (!is_lead && !(is_trail && *lead))
        buffer_add_utf8(out, is_trail ? REPLACEMENT_CHARACTER : unit);
    *lead = is_lead ? unit : 0;
}

static void add_next_text(struct buffer *out, struct cursor *texts)
{
    uint32_t lead = 0;

    for (uint16_t mark; (mark = v8_take_unit(texts, true)) != V8_TEXT_END;) {
        if (mark == V8_TEXT_CUT) {
            buffer_add_text(out, TEXT_CUT_MARK);
            lead = 0;
        }
        for (int i = 0; i < mark >> 1 && !texts->failed; i++)
            add_utf16(out, &lead, v8_take_unit(texts, mark & 1));
    }
    if (lead)
        buffer_add_utf8(out, REPLACEMENT_CHARACTER);
}

static struct cursor texts_of(const struct v8_names *names)
{
    return (struct cursor){.data = (const char *)names->text, .left = names->size};
}

/*
 * Each isolate numbers its scripts from the same start, so two workers can have different functions
 * at one place. `text`, the function's name and its script's, tells those apart.
 */
static uint64_t method_id(const struct v8_place *place, const char *text, size_t length)
{
    uint64_t script = (uint64_t)place->script_id << 32 | place->script_length;
    uint64_t position = (uint64_t)(uint32_t)place->start << 32 | (uint32_t)place->end;
    uint64_t id = v8_mix(v8_mix(script) ^ position);

    for (size_t i = 0; i < length; i++)
        id = v8_mix(id ^ (uint8_t)text[i]);
    return id ?: 1;
}

struct v8_spelling v8_spell_function(const struct v8 *v8, const struct v8_names *names,
                                     struct buffer *name)
{
    struct cursor texts = texts_of(names);
    struct v8_spelling spelling = {};
    size_t start = name->size;

    add_next_text(name, &texts);
    buffer_add_text(name, " ");
    spelling.file = name->size;
    add_next_text(name, &texts);
    spelling.file_length = name->size - spelling.file;
    spelling.method_id = method_id(&names->place, name->data + start, name->size - start);
    if (v8_locate(v8, names, texts, &spelling.line, &spelling.column)) {
        AUTO_FREE char *position = xprintf(":%d:%d", spelling.line, spelling.column);

        buffer_add_text(name, position);
    }
    return spelling;
}

/* The escape for the line break at `*at`, which it steps over; NULL if there is none. */
static const char *take_line_break(const char **at, const char *end)
{
    static const char *const breaks[][2] = {
        {"\n", "\\n"},
        {"\r", "\\r"},
        {LINE_SEPARATOR, "\\u2028"},
        {PARAGRAPH_SEPARATOR, "\\u2029"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(breaks); i++) {
        size_t length = strlen(breaks[i][0]);

        if ((size_t)(end - *at) >= length && !memcmp(*at, breaks[i][0], length)) {
            *at += length;
            return breaks[i][1];
        }
    }
    return NULL;
}

/* Escapes a pattern as RegExp.prototype.source does. One that is escaped already stays as it is. */
static void add_escaped(struct buffer *out, const struct buffer *pattern)
{
    bool in_class = false, escaped = false;

    if (!pattern->size) {
        buffer_add_text(out, "(?:)");
        return;
    }
    for (const char *at = pattern->data, *end = at + pattern->size; at < end;) {
        const char *line_break = take_line_break(&at, end);

        if (line_break) {
            buffer_add_text(out, line_break + escaped);
            escaped = false;
            continue;
        }
        if (!escaped && *at == '/' && !in_class)
            buffer_add_text(out, "\\");
        if (!escaped && (*at == '[' || *at == ']'))
            in_class = *at == '[';
        escaped = !escaped && *at == '\\';
        buffer_add(out, at++, 1);
    }
}

void v8_spell_regexp(const struct v8_layout *layout, const struct v8_names *names,
                     struct buffer *name)
{
    static const char flags_by_bit[] = "gimyusldv", flags_as_shown[] = "dgilmsuvy";
    struct cursor texts = texts_of(names);

    if (!layout->release.regexp_marker[0]) {
        AUTO_BUFFER struct buffer pattern = {};

        buffer_add_text(name, "RegExp:");
        /* V8 stopped escaping the pattern when it gave regexps a data type of their own. */
        add_next_text(layout->type.IrRegExpData ? name : &pattern, &texts);
        if (!layout->type.IrRegExpData)
            add_escaped(name, &pattern);
        return;
    }
    buffer_add_text(name, "RegExp.");
    buffer_add_text(name, layout->release.regexp_marker);
    buffer_add_text(name, " src: '");
    add_next_text(name, &texts);
    buffer_add_text(name, "' flags: '");
    for (const char *flag = flags_as_shown; *flag; flag++)
        if (names->regexp_flags >> (strchr(flags_by_bit, *flag) - flags_by_bit) & 1)
            buffer_add(name, flag, 1);
    buffer_add_text(name, "'");
}

void v8_load_regexp(const struct v8 *v8, const struct v8_code *code, const struct buffer *name)
{
    sink_load(v8->sink, code->start, code->size,
              &(struct symbol_parts){&regexp_class, name->data, .name_length = name->size});
}

/* V8's own map appends a wrapper's signature, but the code object does not record that. */
void v8_load_stub(const struct v8 *v8, const struct v8_code *code)
{
    const char *name = v8_kind(code) == v8->layout->kind.js_to_wasm     ? "Stub:js-to-wasm"
                       : v8_kind(code) == v8->layout->kind.c_wasm_entry ? "Stub:c-wasm-entry"
                                                                        : "Stub:unknown";

    sink_load(v8->sink, code->start, code->size,
              &(struct symbol_parts){&v8_stub_class, name, .name_length = strlen(name)});
}

void v8_spell_without_tier(const struct symbol *symbol, struct buffer *name)
{
    const char *text = text_after(symbol->name, "JS:"), *end = symbol->name + symbol->name_length;

    if (!text || symbol->class->kind != KIND_FUNCTION)
        return;
    /* JavaScript's names have a space and begin with a tier's marker; WebAssembly's end in one. */
    if (strchr("^+*", text[text[0] == 'o']) && strchr(text, ' ')) {
        text += (text[0] == 'o') + 1;
        text += text[0] == '\'';
    } else {
        end = strrchr(text, '-') ?: end;
    }
    buffer_add(name, text, end - text);
}
