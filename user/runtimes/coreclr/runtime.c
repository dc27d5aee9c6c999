/* .NET's CoreCLR, in libcoreclr.so or linked into a single-file application. */
#include "runtimes/coreclr/coreclr.h"
#include "runtimes/coreclr/coreclr.skel.h"

const struct runtime coreclr_runtime = {
    .name = "coreclr",
    .bpf_object = coreclr_bpf__elf_bytes,
    .inspect = coreclr_inspect,
    .decode = coreclr_decode,
    .rundown = coreclr_rundown,
    .rundown_detail = coreclr_rundown_precompiled,
    .detail_is_code = true,
    .release = coreclr_release,
    .spell_method = coreclr_spell_without_tier,
};
