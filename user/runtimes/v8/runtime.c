/* V8, as Node.js builds it: JavaScript, regexps and stubs on a moving heap, and WebAssembly. */
#include "runtimes/v8/v8.h"

#include "base/text.h"
#include "runtimes/v8/positions.h"
#include "runtimes/v8/v8.skel.h"

/*
 * Builtins, and optimized code up to its first call, may run without a frame. Sparkplug's
 * instructions do not show its frame: its first call builds that, and a builtin takes it down.
 */
static bool keeps_frame_pointer(struct unwinding *unwinding, const struct range *range)
{
    if (!unwinding->frame.interrupted)
        return true;
    if (!range || !text_equal(range->symbol->class->tier, "sparkplug"))
        return false;

    const struct frame_rule *from_entry = unwinding_rule(unwinding, PATH_FROM_ENTRY);

    return !from_entry || from_entry->passes_call;
}

const struct runtime v8_runtime = {
    .name = "v8",
    .aliases = "node nodejs node.js javascript js wasm webassembly",
    .heap_reader = &v8_heap_reader,
    .bpf_object = v8_bpf__elf_bytes,
    .inspect = v8_inspect,
    .decode = v8_decode,
    .rundown = v8_rundown,
    .has_code = v8_has_code,
    .lists_debug_data = true,
    .release = v8_release_state,
    .keeps_frame_pointer = keeps_frame_pointer,
    .decode_debug_data = v8_decode_debug_data,
    .spell_method = v8_spell_without_tier,
    .top_tiers = "turbofan turbofan-osr",
    .chores[CHORE_INTERPRETER] = {"Builtins_*Handler|Builtins_Interpreter*"},
    .chores[CHORE_COMPILER] = {"v8::internal::Compiler::*|v8::internal::compiler::*|"
                               "v8::internal::maglev::*|v8::internal::baseline::*|"
                               "v8::internal::Optimiz*Compil*|v8::internal::Deoptimizer::*|"
                               "v8::internal::RegExpImpl::Compile*|v8::internal::wasm::*Compil*"},
    .chores[CHORE_COLLECTOR] = {"v8::internal::Heap::*Garbage*|v8::internal::*Collector::*|"
                                "v8::internal::Scavenger*|v8::internal::*Marking::*|"
                                "v8::internal::*Sweeper::*|v8::internal::*Evacu*|"
                                "v8::internal::PointersUpdatingJob::*"},
};
