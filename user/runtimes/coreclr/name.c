/*
 * A method's name, as in the runtime's own map:
 * `void [Assembly] Space.Type[Argument]::Name(int32)[Tier]`.
 */
#include "base/text.h"
#include "runtimes/coreclr/coreclr.h"

#define RANK_MAX 32
#define NESTING_MAX 64
#define PINVOKES_MAX 16384
#define SERIAL_SHIFT 47 /* above any address */

enum {
    ELEMENT_POINTER = 0x0f,
    ELEMENT_BY_REFERENCE = 0x10
};

#define TIER(suffix, word)                 \
    {                                      \
        suffix,                            \
        {                                  \
            "coreclr", word, KIND_FUNCTION \
        }                                  \
    }

static const struct tier {
    const char *suffix;
    struct code_class class;
} tiers[] = {
    [TIER_0] = TIER("[QuickJitted]", "tier0"),
    [TIER_1] = TIER("[OptimizedTier1]", "tier1"),
    [TIER_1_OSR] = TIER("[OptimizedTier1OSR]", "tier1-osr"),
    [TIER_OPTIMIZED] = TIER("[Optimized]", "optimized"),
    [TIER_0_INSTRUMENTED] = TIER("[InstrumentedTier]", "tier0-instrumented"),
    [TIER_1_INSTRUMENTED] = TIER("[InstrumentedTierOptimized]", "tier1-instrumented"),
    [TIER_MINIMAL] = TIER("[MinOptJitted]", "minopt"),
    [TIER_PRECOMPILED] = TIER("[PreJIT]", "readytorun"),
    [TIER_UNKNOWN] = TIER("", ""),
};

struct namer {
    struct spelling spelling;
    struct clr *clr;
    const struct coreclr_method *method;
};

static void namer_free(struct namer *namer)
{
    buffer_free(&namer->spelling.text);
}

/* A type without metadata, such as one made with Reflection.Emit, goes by module and token. */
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

/* Completes the tier with what only the method's definition tells. */
static enum coreclr_tier tier_of(const struct clr *clr, const struct coreclr_method_head *head,
                                 const struct module *module)
{
    uint32_t row = coreclr_is_dynamic(head) ? 0 : head->row;
    uint32_t flags = metadata_cell(module->metadata, TABLE_METHOD_DEF, row, METHOD_DEF_IMPL_FLAGS);
    const char *name = metadata_string(module->metadata, TABLE_METHOD_DEF, row, METHOD_DEF_NAME);
    bool optimizable = module->optimized && !(flags & METHOD_IMPL_NO_OPTIMIZATION);
    enum coreclr_tier tier = head->tier != TIER_UNTIERED ? MIN(head->tier, TIER_UNKNOWN)
                             : optimizable               ? TIER_OPTIMIZED
                                                         : TIER_MINIMAL;

    if (clr->layout->version > 8 || tier == TIER_PRECOMPILED)
        return tier;
    /* .NET 8 begins some methods at tier 1, and never optimizes a type's initializer. */
    if (flags & METHOD_IMPL_AGGRESSIVE_OPTIMIZATION && head->flags3 & METHOD_IS_TIERED &&
        optimizable)
        return TIER_1;
    if (name && text_equal(name, ".cctor") &&
        (tier == TIER_OPTIMIZED || tier == TIER_1 || tier == TIER_1_INSTRUMENTED))
        return TIER_MINIMAL;
    return tier;
}

static void load(struct clr *clr, const struct coreclr_method *method, struct sink *sink)
{
    const struct coreclr_method_head *head = &method->head;
    bool known = head->type_count && method->types[0].shape != SHAPE_UNKNOWN;
    const struct module *module = known ? modules_find(clr, method->types[0].module) : NULL;

    if (!module || !head->size) {
        sink_skip(sink, head->start, head->size);
        return;
    }

    CLEANUP(namer_free) struct namer namer = {.clr = clr, .method = method};
    const struct tier *tier = &tiers[tier_of(clr, head, module)];
    AUTO_BUFFER struct buffer details = {};
    AUTO_VECTOR span_list offsets = {};

    spell_method(&namer, module);
    buffer_add_text(&namer.spelling.text, tier->suffix);
    bounds_decode((struct cursor){(const char *)method->bounds, head->bounds_size},
                  clr->layout->version, head->size, &offsets);
    symbol_detail_add_spans(&details, DETAIL_IL_OFFSETS, &offsets);
    sink_load(sink, head->start, head->size,
              &(struct symbol_parts){
                  .class = &tier->class,
                  .name = namer.spelling.text.data,
                  .name_length = namer.spelling.text.size,
                  /* A dynamic method has one version, and its MethodDesc soon serves another. */
                  .method_id = coreclr_is_dynamic(head) || !head->desc
                                   ? 0
                                   : head->desc | module->id.serial << SERIAL_SHIFT,
                  .details = details.data,
                  .details_size = details.size,
              });
}

/* The runtime reports neither an image's import thunks nor its precompiled P/Invoke stubs. */
static void load_unreported(struct clr *clr, const struct module *module, struct sink *sink)
{
    const struct metadata *metadata = module->metadata;
    AUTO_FREE struct coreclr_method *method = xmalloc(sizeof(*method));
    struct image_range thunks = module->image.thunks;
    uint32_t type = 1, left = PINVOKES_MAX;

    if (thunks.size && (uint64_t)thunks.address + thunks.size <= module->size)
        stubs_load_block(clr, module->base + thunks.address, thunks.size, "MethodCallThunk", sink);
    for (uint32_t row = 1; metadata && left && row <= metadata->tables[TABLE_METHOD_DEF].count;
         row++) {
        if (!(metadata_cell(metadata, TABLE_METHOD_DEF, row, METHOD_DEF_FLAGS) & METHOD_IS_PINVOKE))
            continue;
        while (type < metadata->tables[TABLE_TYPE_DEF].count &&
               !metadata_type_has_method(metadata, type, row))
            type++;
        left--;
        method->head = (struct coreclr_method_head){.start = modules_entry(clr, module, row),
                                                    .row = row,
                                                    .tier = TIER_PRECOMPILED,
                                                    .type_count = 1};
        method->types[0] =
            (struct coreclr_type){.module = module->id, .number = type, .shape = SHAPE_CLASS};
        if (method->head.start && modules_measure(clr, method))
            load(clr, method, sink);
    }
}

/* An IL stub's name is a literal of the runtime's. Any other may have been freed and reused. */
static bool read_stub_name(struct clr *clr, struct coreclr_method *method)
{
    int length = peek_string(clr->instance->target, method->head.unread_name, method->name,
                             sizeof(method->name));

    method->head.name_size = MAX(length, 0);
    return length > 0 && text_after(method->name, "IL_STUB_");
}

void coreclr_load(struct clr *clr, struct coreclr_method *method, struct sink *sink)
{
    struct module *holder = NULL;

    if (method->head.unread_name && !read_stub_name(clr, method)) {
        sink_skip(sink, method->head.start, method->head.size);
        return;
    }
    if (method->head.tier == TIER_PRECOMPILED)
        holder = modules_measure(clr, method);
    else
        stubs_forget_blocks(clr, method->head.start, method->head.size);
    if (holder && !holder->announced) {
        holder->announced = true;
        load_unreported(clr, holder, sink);
    }
    load(clr, method, sink);
}

void coreclr_spell_without_tier(const struct symbol *symbol, struct buffer *name)
{
    const char *suffix = symbol->class->tier[0] ? strrchr(symbol->name, '[') : NULL;

    buffer_add(name, symbol->name, suffix ? suffix - symbol->name : symbol->name_length);
}
