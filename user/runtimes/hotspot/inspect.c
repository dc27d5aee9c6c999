/* Recognizes a libjvm, and finds the functions to probe by their symbols. */
#include <ctype.h>

#include "base/text.h"
#include "binary/stripped.h"
#include "runtimes/hotspot/hotspot.h"

#define VERSION_SIZE 512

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
    {"_ZN8CodeBlob14trace_new_stubEPS_PKcS2_", HOTSPOT_COMMITTED, false},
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
    {"_ZN13InstanceKlass15initialize_implE19instanceKlassHandleP6Thread", HOTSPOT_CLASS_BEGUN,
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

/* From a text such as "... JRE (1.8.0_472)", or "... JRE (Zulu 8.90) (1.8.0_472)". */
static unsigned long read_version(struct elf_file *file, struct reason *version)
{
    static const char mark[] = " JRE (";
    AUTO_VECTOR address_list places = {};
    char text[VERSION_SIZE];

    stripped_find_bytes(file, mark, strlen(mark), &places);
    VECTOR_FOREACH (place, &places) {
        if (elf_file_read_string(file, *place, text, sizeof(text)) < 0)
            continue;
        for (const char *at = text; (at = strchr(at, '('));) {
            if (isdigit((uint8_t)at++[1])) {
                reason_set(version, "%.*s", (int)strspn(at, "0123456789._"), at);
                return strtoul(text_after(at, "1.") ?: at, NULL, 10);
            }
        }
    }
    return 0;
}

int hotspot_inspect(struct elf_file *file, struct build *build)
{
    struct hotspot_layout *layout = (void *)build->layout;
    struct elf_symbol symbol;
    int r = elf_file_symbol(file, "gHotSpotVMStructs", &symbol);

    if (r < 0)
        return r;

    unsigned long major = read_version(file, &build->version);

    for (const struct hook *hook = hooks; r == 0 && hook < hooks + ARRAY_SIZE(hooks); hook++) {
        if (elf_file_symbol(file, hook->symbol, &symbol) == 0)
            r = probe(build, file, &symbol, hook->site);
        else if (hook->required)
            reason_set(&build->unhooked,
                       "this libjvm is stripped, so brief code and interpreted methods get no "
                       "names; install its debug symbols beside it, and restart jitsymd");
    }
    r = r ?: hotspot_read_layout(file, layout, &build->refusal);
    if (r == 0 && elf_file_symbol(file, "_ZN12StubCodeDesc5_listE", &symbol) == 0)
        layout->StubCodeDesc_list = symbol.address;
    if (r == 0 && elf_file_symbol(file, "UseCompiler", &symbol) == 0)
        layout->UseCompiler = symbol.address;
    if (r == 0 && major > HOTSPOT_NEWEST_TESTED)
        reason_set(&build->advice,
                   "JDK %lu is untested, and is served by the layout that it publishes", major);
    return r;
}
