#include "runtimes/unserved_jits.h"

#include <fnmatch.h>
#include <string.h>

#include "base/memory.h"

static const struct {
    const char *file, *advice; /* the first is a pattern of fnmatch() */
} jits[] = {
    {"deno",
     "Deno's JIT is not supported; with --v8-flags=--perf-basic-prof it writes a map, which "
     "jitsym and perf read"},
    {"bun", "Bun's JIT is not supported; with BUN_JSC_useJITDump=1 it writes a jitdump, which "
            "jitsym reads"},
    {"libpypy*", "PyPy's JIT is not supported, and writes no map for perf"},
    {"@(chrome|chromium)",
     "Chromium's JIT is not supported; with --no-sandbox "
     "--js-flags=--perf-basic-prof it writes a map, which jitsym and perf read"},
    {"libxul.so", "Firefox's JIT is not supported; with IONPERF=func it writes a jitdump, which "
                  "jitsym reads"},
    {"libpcre2-*", "PCRE2 may have compiled patterns to machine code, which has no names"},
};

void unserved_jit_consider(struct unserved_jit_search *search, const char *path)
{
    for (size_t i = 0; i < (search->advice ? search->rank : ARRAY_SIZE(jits)); i++)
        if (fnmatch(jits[i].file, basename(path), FNM_EXTMATCH) == 0)
            *search = (struct unserved_jit_search){jits[i].advice, i};
}

const char *unserved_jit_advice_among(const mapping_list *mappings)
{
    struct unserved_jit_search search = {};

    VECTOR_FOREACH (mapping, mappings)
        if (mapping->executable)
            unserved_jit_consider(&search, mapping->path);
    return search.advice;
}
