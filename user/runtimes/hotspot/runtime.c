/* OpenJDK's JVM. Every piece of its generated code is a blob in its code cache. */
#include "runtimes/hotspot/hotspot.h"

#include "runtimes/hotspot/hotspot.skel.h"
#include "runtimes/hotspot/scopes.h"

const struct runtime hotspot_runtime = {
    .name = "hotspot",
    .heap_reader = &hotspot_heap_reader,
    .bpf_object = hotspot_bpf__elf_bytes,
    .inspect = hotspot_inspect,
    .decode = hotspot_decode,
    .rundown = hotspot_rundown,
    .rundown_detail = hotspot_rundown_interpreted,
    .lists_debug_data = true,
    .unwind = hotspot_unwind,
    .keeps_frame_pointer = hotspot_keeps_frame_pointer,
    .is_placeholder = hotspot_is_placeholder,
    .symbolize = hotspot_symbolize,
    .decode_debug_data = hotspot_decode_debug_data,
};
