/* Turns a blob, from an event or a rundown, into a record with its name, tier and frame size. */
#include "runtimes/hotspot/hotspot.h"

#define LEVELS 5

#define FUNCTION(tier)                 \
    {                                  \
        "hotspot", tier, KIND_FUNCTION \
    }

static const struct code_class stub_class = {"hotspot", "", KIND_STUB};
static const struct code_class interpreted_class = {"hotspot", "interpreter", KIND_INTERPRETED};
/* By compilation level, and then by whether it is for on-stack replacement. */
static const struct code_class method_classes[LEVELS][2] = {
    {FUNCTION("native"), FUNCTION("native")},
    {FUNCTION("c1"), FUNCTION("c1-osr")},
    {FUNCTION("c1-counted"), FUNCTION("c1-counted-osr")},
    {FUNCTION("c1-profiled"), FUNCTION("c1-profiled-osr")},
    {FUNCTION("c2"), FUNCTION("c2-osr")},
};

void hotspot_load(const struct instance *instance, const struct hotspot_blob *blob,
                  const struct hotspot_stubs *stubs, struct sink *sink)
{
    uint64_t size = blob->code_end - blob->code_begin;
    AUTO_BUFFER struct buffer name = {}, details = {};
    struct symbol_parts parts = {
        .class = &stub_class,
        .name = blob->text,
        .name_length = blob->lengths[HOTSPOT_CLASS],
        .frame_size = MAX(blob->frame_words, 0) * sizeof(uint64_t),
        .method_id = blob->method,
    };

    if (blob->method) {
        if (blob->level >= LEVELS || hotspot_spell(blob, &name) < 0) {
            sink_skip(sink, blob->code_begin, size);
            return;
        }
        parts.class = blob->address
                          ? &method_classes[blob->level][blob->entry_bci != HOTSPOT_NOT_OSR]
                          : &interpreted_class;
        parts.name = name.data;
        parts.name_length = name.size;
        if (sink_takes_debug_data(sink))
            hotspot_copy_debug_data(instance, blob, &details);
    } else if (stubs) {
        hotspot_describe_stubs(stubs, blob, &details);
    }
    parts.details = details.data;
    parts.details_size = details.size;
    if (size)
        sink_load(sink, blob->code_begin, size, &parts);
}

bool hotspot_is_placeholder(const struct symbol *stub)
{
    return strstr(stub->name, "resolve_");
}
