/*
 * Spells a method's name as the runtime's own map does, up to the tier that load.c appends:
 * `void [Assembly] Space.Type[Argument]::Name(int32)`.
 */
#include "runtimes/coreclr/coreclr.h"

#define RANK_MAX 32
#define NESTING_MAX 64

enum {
    ELEMENT_POINTER = 0x0f,
    ELEMENT_BY_REFERENCE = 0x10
};

struct namer {
    struct spelling spelling;
    struct clr *clr;
    const struct coreclr_method *method;
};

/* A type whose metadata cannot be had goes by module and token. */
static void spell_definition(struct namer *namer, const struct coreclr_type *type, bool reflected)
{
    const struct module *module =
        type->shape == SHAPE_CLASS ? modules_find(namer->clr, type->module) : NULL;
    struct spelling *spelling = &namer->spelling;

    if (!module) {
        spell_text(spelling, "?");
    } else if (!module->metadata || !type->number) {
        spell_text(spelling, module->name);
        spell_format(spelling, "!0x%08x", METADATA_TOKEN(TABLE_TYPE_DEF, type->number));
    } else if (reflected) {
        spell_reflected(spelling, module->metadata, type->number);
    } else {
        spell_class(spelling, module->metadata, TABLE_TYPE_DEF, type->number);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): children come after their parent, and depth is counted. */
static void spell_instance(struct namer *namer, size_t index, unsigned depth)
{
    const struct coreclr_type *type = &namer->method->types[index];
    size_t known =
        type->first > index && type->first < namer->method->head.type_count && depth < NESTING_MAX
            ? MIN(type->count, namer->method->head.type_count - type->first)
            : 0;
    struct spelling *spelling = &namer->spelling;
    bool is_class = type->shape == SHAPE_CLASS || type->shape == SHAPE_UNKNOWN;

    if (type->shape == SHAPE_OTHER && type->number != ELEMENT_POINTER &&
        type->number != ELEMENT_BY_REFERENCE) {
        spell_text(spelling, "?");
        return;
    }
    if (is_class) {
        spell_definition(namer, type, true);
        spell_text(spelling, type->count ? "[" : "");
    }
    for (size_t i = 0; i < known && !spelling->failed; i++) {
        spell_text(spelling, i ? "," : "");
        spell_instance(namer, type->first + i, depth + 1);
    }
    spell_text(spelling, known < type->count ? "..." : "");
    if (is_class)
        spell_text(spelling, type->count ? "]" : "");
    else if (type->shape == SHAPE_OTHER)
        spell_text(spelling, type->number == ELEMENT_POINTER ? "*" : "&");
    else if (type->shape == SHAPE_VECTOR || type->number == 1)
        spell_text(spelling, type->shape == SHAPE_VECTOR ? "[]" : "[*]");
    else
        spell_format(spelling, "[%.*s]", (int)MIN(type->number - 1, RANK_MAX),
                     ",,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,,");
}

static void spell_handle(struct spelling *spelling, uint64_t handle)
{
    struct namer *namer = CONTAINER_OF(spelling, struct namer, spelling);
    const struct coreclr_type *type = namer->method->types,
                              *end = type + namer->method->head.type_count;

    while (type < end && type->handle != handle)
        type++;
    spell_definition(namer, type < end ? type : &(struct coreclr_type){}, false);
    spell_format(spelling, " /* MT: %#lx */", handle);
}

/* Leaves the best name that there is: the whole one, one without a signature, or the token. */
static void spell_method(struct namer *namer, const struct module *module)
{
    const struct coreclr_method *method = namer->method;
    const struct metadata *metadata = module->metadata;
    struct spelling *spelling = &namer->spelling;
    struct cursor signature = {(const char *)method->signature, method->head.signature_size};
    uint32_t row = method->head.row;

    spell_text(spelling, "[");
    spell_text(spelling, module->name);
    spell_text(spelling, "] ");

    size_t prefix = spelling->text.size;

    if (coreclr_is_dynamic(&method->head)) {
        spell_text(spelling, "dynamicClass::");
        buffer_add(&spelling->text, method->name, method->head.name_size);
    } else {
        /* The runtime and the metadata have to agree on whose method it is. */
        spelling->failed = !metadata_type_has_method(metadata, method->types[0].number, row);
        spell_instance(namer, 0, 0);
        spell_text(spelling, "::");
        spell_text(spelling, metadata_string(metadata, TABLE_METHOD_DEF, row, METHOD_DEF_NAME));
        signature = metadata_blob(metadata, TABLE_METHOD_DEF, row, METHOD_DEF_SIGNATURE);
    }
    if (spelling->failed) {
        spelling->failed = false;
        spelling->text.size = prefix;
        spell_format(spelling, "0x%08x", METADATA_TOKEN(TABLE_METHOD_DEF, row));
        return;
    }

    AUTO_BUFFER struct buffer bare = spelling->text;

    buffer_add(&bare, "", 1);
    *spelling = (struct spelling){.spell_handle = spell_handle};
    spell_signature(spelling, metadata, &signature, bare.data);
    if (spelling->failed) {
        spelling->text.size = 0;
        buffer_add_text(&spelling->text, bare.data);
    }
}

struct buffer coreclr_spell_method(struct clr *clr, const struct coreclr_method *method,
                                   const struct module *module)
{
    struct namer namer = {.clr = clr, .method = method};

    spell_method(&namer, module);
    return namer.spelling.text;
}
