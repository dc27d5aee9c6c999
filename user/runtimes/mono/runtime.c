/* Mono, as an executable or embedded. */
#include "runtimes/mono/mono.h"

#include "runtimes/mono/mono.skel.h"

const struct runtime mono_runtime = {
    .name = "mono",
    .bpf_object = mono_bpf__elf_bytes,
    .inspect = mono_inspect,
    .decode = mono_decode,
    .rundown = mono_rundown,
    .rundown_detail = mono_rundown_interpreted,
    .release = mono_domains_release,
    .unwind = mono_unwind,
    .symbolize = expansion_add_interpreted,
    .read_native_frame = mono_read_native_frame,
};
