/* Recognizes a libjvm, and finds the functions to probe by their symbols. */
#include "runtimes/hotspot/hotspot.h"

/* Compiled methods pass through commit(). Most stubs do not, and are caught where they are made. */
static const struct hook {
    const char *symbol;
    enum hotspot_site site;
    bool required;
} hooks[] = {
    {"_ZN9CodeCache6commitEP8CodeBlob", HOTSPOT_COMMITTED, true},
    {"_ZN9CodeCache4freeEP8CodeBlob", HOTSPOT_FREED, true},
    {"_ZN9CodeCache16free_unused_tailEP8CodeBlobm", HOTSPOT_TRIMMED, false},
    {"_ZN11RuntimeBlob14trace_new_stubEPS_PKcS2_", HOTSPOT_COMMITTED, false},
    {"_ZN10BufferBlob6createEPKci", HOTSPOT_RETURNED, false},
    {"_ZN10BufferBlob6createEPKcj", HOTSPOT_RETURNED, false},
    {"_ZN10VtableBlob6createEPKci", HOTSPOT_RETURNED, false},
    {"_ZN24MethodHandlesAdapterBlob6createEi", HOTSPOT_RETURNED, false},
    {"_ZN12StubCodeMarkD1Ev", HOTSPOT_STUB_MADE, false},
    {"_ZN6Method21build_method_countersEP6ThreadPS_", HOTSPOT_FIRST_RUN, false},
    {"_ZN6Method21build_method_countersEPS_P6Thread", HOTSPOT_FIRST_RUN_JDK_11, false},
    {"_ZN6Method29build_interpreter_method_dataERK12methodHandleP6Thread", HOTSPOT_PROFILED, false},
    {"_ZN6Method29build_interpreter_method_dataERK12methodHandleP10JavaThread", HOTSPOT_PROFILED,
     false},
    {"_ZN6Method27build_profiling_method_dataERK12methodHandleP10JavaThread", HOTSPOT_PROFILED,
     false},
    {"_ZN13InstanceKlass15initialize_implEP6Thread", HOTSPOT_CLASS_BEGUN, false},
    {"_ZN13InstanceKlass15initialize_implEP10JavaThread", HOTSPOT_CLASS_BEGUN, false},
};

static int probe(struct build *build, struct elf_file *file, const struct elf_symbol *function,
                 enum hotspot_site site)
{
    if (site == HOTSPOT_RETURNED)
        return build_probe_returns(build, file, function, site);
    if (site == HOTSPOT_COMMITTED || site == HOTSPOT_FREED)
        return build_probe_first_argument(build, file, function, site);
    return build_probe_entry(build, file, function, site);
}

int hotspot_inspect(struct elf_file *file, struct build *build)
{
    struct hotspot_layout *layout = (void *)build->layout;
    struct elf_symbol table;
    int r = elf_file_symbol(file, "gHotSpotVMStructs", &table);

    for (const struct hook *hook = hooks; r == 0 && hook < hooks + ARRAY_SIZE(hooks); hook++) {
        struct elf_symbol function;

        if (elf_file_symbol(file, hook->symbol, &function) == 0)
            r = probe(build, file, &function, hook->site);
        else if (hook->required)
            r = refuse(&build->refusal, -ENOTSUP,
                       "this libjvm is stripped of its CodeCache symbols; use a build that keeps "
                       "its symbol table, as Debian's and Temurin's do");
    }
    r = r ?: hotspot_read_layout(file, layout, &build->refusal);
    if (r == 0 && elf_file_symbol(file, "_ZN12StubCodeDesc5_listE", &table) == 0)
        layout->StubCodeDesc_list = table.address;
    if (r == 0 && elf_file_symbol(file, "UseCompiler", &table) == 0)
        layout->UseCompiler = table.address;
    return r;
}
