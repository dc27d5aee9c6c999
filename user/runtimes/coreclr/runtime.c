/* .NET's CoreCLR, in libcoreclr.so or linked into a single-file application. */
#include "base/text.h"
#include "runtimes/coreclr/coreclr.h"
#include "runtimes/coreclr/coreclr.skel.h"
#include "runtimes/coreclr/title.h"

/* The JIT leaves it out of small optimized methods. */
static bool keeps_frame_pointer(struct unwinding *unwinding, const struct range *range)
{
    return !unwinding->frame.interrupted && range &&
           text_after(range->symbol->class->tier, "tier0");
}

/* Such code is never called. It goes on in the frame of the method's first version. */
static bool replaces(const struct symbol *code, const struct symbol *caller)
{
    return text_equal(code->class->tier, "tier1-osr") && code->method_id == caller->method_id &&
           text_after(caller->class->tier, "tier0");
}

const struct runtime coreclr_runtime = {
    .name = "coreclr",
    .aliases = "dotnet .net",
    .heap_reader = &coreclr_heap_reader,
    .bpf_object = coreclr_bpf__elf_bytes,
    .inspect = coreclr_inspect,
    .decode = coreclr_decode,
    .rundown = coreclr_rundown,
    .rundown_detail = coreclr_rundown_precompiled,
    .detail_is_code = true,
    .lists_debug_data = true,
    .release = coreclr_release,
    .keeps_frame_pointer = keeps_frame_pointer,
    .replaces = replaces,
    .decode_debug_data = coreclr_decode_debug_data,
    .spell_method = coreclr_spell_without_tier,
    .spell_title = coreclr_spell_title,
    .top_tiers = "tier1 tier1-osr optimized",
    /* Its libraries are stripped. So a collection on a thread of the program cannot be told. */
    .chores[CHORE_COMPILER] = {"\\[libclrjit.so]", ".NET Tiered Com*"},
    .chores[CHORE_COLLECTOR] = {"\\[libclrgc*.so]", ".NET BGC|.NET Server GC"},
};
