/*
 * Turns a piece of code, from an event or a rundown, into a record with its name and unwind rules.
 */
#include "runtimes/mono/mono.h"
#include "symbols/symbol_detail.h"

static const struct code_class classes[] = {
    [MONO_COMPILED] = {"mono", "jit", KIND_FUNCTION},
    [MONO_INTERPRETED] = {"mono", "interpreter", KIND_INTERPRETED},
    [MONO_TRAMPOLINE] = {"mono", "", KIND_STUB},
    [MONO_METHOD_TRAMPOLINE] = {"mono", "", KIND_STUB},
};

/*
 * Whether a trampoline lies in an ahead-of-time (AOT) image, which has its own symbols. Mono marks
 * only the methods of those. No image is mapped below 4 GB, so there the mappings need not be read.
 */
static bool is_precompiled(struct target *target, const struct mono_code *code)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};

    if (code->kind != MONO_TRAMPOLINE || code->start <= UINT32_MAX)
        return false;
    target_mappings(target, &mappings);

    const struct mapping *mapping = mapping_list_find(&mappings, code->start);

    return !mapping || mapping->path[0] == '/';
}

void mono_load(struct instance *instance, const struct mono_code *code, struct sink *sink)
{
    AUTO_BUFFER struct buffer name = {}, details = {};

    if (is_precompiled(instance->target, code))
        return;
    mono_domains_add(instance, code);
    if (!mono_spell(code, &name)) {
        sink_skip(sink, code->start, code->size);
        return;
    }
    symbol_detail_add(&details, DETAIL_FRAME, code->data, code->rules_size);
    if (sink_takes_debug_data(sink))
        mono_add_debug_data(instance, code, &details);
    else
        line_cache_clear(&mono_state_of(instance)->line_files);
    sink_load(sink, code->start, code->size,
              &(struct symbol_parts){
                  .class = &classes[code->kind],
                  .name = name.data,
                  .name_length = name.size,
                  .method_id = classes[code->kind].kind == KIND_STUB ? 0 : code->method,
                  .details = details.data,
                  .details_size = details.size,
              });
}
