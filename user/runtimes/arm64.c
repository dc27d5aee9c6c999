/* The runtimes that have not been ported to arm64. Each is known by a symbol, and refused. */
#include "runtimes/runtime.h"

static int refuse_by(const char *marker, struct elf_file *file, struct build *build)
{
    struct elf_symbol symbol;

    return elf_file_symbol(file, marker, &symbol)
               ?: refuse(&build->refusal, -ENOTSUP,
                         "jitsymd has not been tested with it on " ARCH_NAME
                         "; if it can write a perf map itself, jitsym record and top use that");
}

#define UNPORTED(id, other_names, marker)                               \
    static int inspect_##id(struct elf_file *file, struct build *build) \
    {                                                                   \
        return refuse_by(marker, file, build);                          \
    }                                                                   \
    const struct runtime id##_runtime = {#id, other_names, .inspect = inspect_##id}

UNPORTED(coreclr, "dotnet .net", "coreclr_initialize");
UNPORTED(onednn, NULL, "dnnl_set_jit_profiling_flags");
UNPORTED(yjit, NULL, "ruby_version");
