/* OpenJDK's JVM. Every piece of its generated code is a blob in its code cache. */
#include "runtimes/hotspot/hotspot.h"

#include "runtimes/hotspot/hotspot.skel.h"

const struct runtime hotspot_runtime = {
    .name = "hotspot",
    .bpf_object = hotspot_bpf__elf_bytes,
    .inspect = hotspot_inspect,
    .decode = hotspot_decode,
    .rundown = hotspot_rundown,
    .rundown_detail = hotspot_rundown_interpreted,
    .unwind = hotspot_unwind,
    .symbolize = expansion_add_interpreted,
};
