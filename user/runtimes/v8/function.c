/* Makes the symbol of a compiled JavaScript function: its tier, its name and its debug data. */
#include "runtimes/v8/v8.h"

#define FUNCTION(tier)            \
    {                             \
        "v8", tier, KIND_FUNCTION \
    }

/* In the order of V8's code kinds. The second class is for on-stack replacement (OSR). */
static const struct tier {
    const char *marker;
    struct code_class classes[2];
} tiers[] = {
    {"^", {FUNCTION("sparkplug")}},
    {"+", {FUNCTION("maglev"), FUNCTION("maglev-osr")}},
    {"*", {FUNCTION("turbofan"), FUNCTION("turbofan-osr")}},
};

void v8_load_function(const struct v8 *v8, const struct v8_names *names)
{
    const struct v8_release *release = &v8->layout->release;
    const struct v8_code *code = &names->code;
    AUTO_BUFFER struct buffer name = {}, details = {};

    if (!v8_is_function(v8->layout, code)) {
        sink_skip(v8->sink, code->start, code->size);
        return;
    }

    const struct tier *tier = &tiers[v8_kind(code) - v8->layout->kind.baseline];
    bool optimized = tier != tiers, osr = optimized && code->osr_offset != V8_NOT_OSR;

    buffer_add_text(&name, "JS:");
    buffer_add_text(&name, osr ? release->osr_marker : "");
    buffer_add_text(&name, tier->marker);
    if (optimized && code->flags & release->Code_is_context_specialized &&
        !(osr && release->osr_marker[0]))
        buffer_add_text(&name, "'");

    const struct v8_spelling spelling = v8_spell_function(v8, names, &name);

    if (sink_takes_debug_data(v8->sink))
        v8_copy_debug_data(v8, names, &details);
    sink_load(v8->sink, code->start, code->size,
              &(struct symbol_parts){
                  .class = &tier->classes[osr],
                  .name = name.data,
                  .name_length = name.size,
                  .file = name.data + spelling.file,
                  .file_length = spelling.file_length,
                  .method_id = spelling.method_id,
                  .line = MAX(spelling.line, 0),
                  .column = MAX(spelling.column, 0),
                  .details = details.data,
                  .details_size = details.size,
              });
}
