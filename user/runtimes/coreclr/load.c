/* Turns a method, from an event or a rundown, into a record with its name, tier and IL offsets. */
#include "base/text.h"
#include "runtimes/coreclr/bounds.h"
#include "runtimes/coreclr/coreclr.h"

#define PINVOKES_MAX 16384
#define SERIAL_SHIFT 47 /* above any address */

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
    modules_catch_up(clr, method, sink);

    AUTO_BUFFER struct buffer name = coreclr_spell_method(clr, method, module);
    const struct tier *tier = &tiers[tier_of(clr, head, module)];
    AUTO_BUFFER struct buffer details = {};
    AUTO_VECTOR span_list offsets = {};

    buffer_add_text(&name, tier->suffix);
    bounds_decode((struct cursor){(const char *)method->bounds, head->bounds_size},
                  clr->layout->version, head->size, PROLOG_AT_ZERO, &offsets);
    symbol_detail_add_spans(&details, DETAIL_IL_OFFSETS, &offsets);
    if (sink_takes_debug_data(sink))
        coreclr_add_debug_data(clr, method, module, &details);
    else
        line_cache_clear(&clr->line_files);
    sink_load(sink, head->start, head->size,
              &(struct symbol_parts){
                  .class = &tier->class,
                  .name = name.data,
                  .name_length = name.size,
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
        method->head = (struct coreclr_method_head){.start = precompiled_entry(clr, module, row),
                                                    .row = row,
                                                    .tier = TIER_PRECOMPILED,
                                                    .type_count = 1};
        method->types[0] =
            (struct coreclr_type){.module = module->id, .number = type, .shape = SHAPE_CLASS};
        if (method->head.start && precompiled_measure(clr, method))
            load(clr, method, sink);
    }
}

/*
 * Reads a dynamic method's name that BPF could not. Only an IL stub's is trusted: it is a literal
 * in the runtime, whereas any other may have been freed and reused since the event.
 */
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
        holder = precompiled_measure(clr, method);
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
