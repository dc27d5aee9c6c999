/* Mono, as an executable or embedded. */
#include "runtimes/mono/mono.h"

#include "runtimes/mono/mono.skel.h"

static void release(struct instance *instance)
{
    mono_domains_release(instance);
    line_cache_clear(&mono_state_of(instance)->line_files);
    free(instance->state);
}

static int inspect_for_sampler(struct elf_file *file, struct build *build)
{
    return mono_inspect(file, build) ?: mono_layout_of(build)->guide.body_size ? 0 : -ENOTSUP;
}

static void fill_guide(const struct instance *instance, struct heap_guide *guide)
{
    guide->mono = mono_layout_of(instance->build)->guide;
    guide->mono.body_start += instance->bias;
}

static const struct heap_reader heap_reader = {HEAP_MONO, inspect_for_sampler, fill_guide};

const struct runtime mono_runtime = {
    .name = "mono",
    .heap_reader = &heap_reader,
    .bpf_object = mono_bpf__elf_bytes,
    .inspect = mono_inspect,
    .decode = mono_decode,
    .rundown = mono_rundown,
    .rundown_detail = mono_rundown_interpreted,
    .lists_debug_data = true,
    .release = release,
    .unwind = mono_unwind,
    .symbolize = expansion_add_interpreted,
    .decode_debug_data = mono_decode_debug_data,
    .read_native_frame = mono_read_native_frame,
    .top_tiers = "jit",
    .chores[CHORE_INTERPRETER] = {"interp_exec_method*"},
    .chores[CHORE_COMPILER] = {"mini_method_compile|mono_interp_transform_method"},
    .chores[CHORE_COLLECTOR] = {"sgen_perform_collection*", "SGen worker"},
};
