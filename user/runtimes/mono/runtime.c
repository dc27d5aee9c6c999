/* Mono, as an executable or embedded. */
#include "runtimes/mono/mono.h"

#include "runtimes/mono/mono.skel.h"

static void release(struct instance *instance)
{
    mono_domains_release(instance);
    line_cache_clear(&mono_state_of(instance)->line_files);
    free(instance->state);
}

const struct runtime mono_runtime = {
    .name = "mono",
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
};
