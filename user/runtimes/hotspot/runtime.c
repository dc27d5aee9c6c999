/* OpenJDK's JVM. Every piece of its generated code is a blob in its code cache. */
#include "runtimes/hotspot/hotspot.h"

#include "runtimes/hotspot/hotspot.skel.h"
#include "runtimes/hotspot/scopes.h"

const struct runtime hotspot_runtime = {
    .name = "hotspot",
    .aliases = "java jvm jdk openjdk",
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
    .top_tiers = "c2 c2-osr native",
    .chores[CHORE_COMPILER] = {"CompileBroker::*", "C[12] CompilerThre*|JVMCI*"},
    .chores[CHORE_COLLECTOR] = {"ConcurrentGCThread::run|GangWorker::*|GCTaskThread::run|"
                                "WorkerThread::run|VM_G1*|VM_GenCollect*|VM_Parallel*|VM_Serial*|"
                                "VM_Shenandoah*|VM_Z*",
                                "GC Thread#*|G1 *|ParGC Thread*|Shenandoah *|ZDriver*|ZWorker*"},
};
