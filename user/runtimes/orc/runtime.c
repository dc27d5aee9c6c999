#include "base/text.h"
#include "runtimes/orc/orc.h"

#include "runtimes/orc/orc.skel.h"

#define HOOK "_ZN4llvm3orc24RTDyldObjectLinkingLayer9onObjLoadE"
/* The mangled name spells out each type that the probe reads, and that the map is libstdc++'s. */
#define HOOK_PARAMETERS                                                                           \
    "RNS0_29MaterializationResponsibilityERKNS_6object10ObjectFileERNS_11RuntimeDyld13Memory"     \
    "ManagerERNS8_16LoadedObjectInfoESt3mapINS_9StringRefENS_18JITEvaluatedSymbolESt4lessISE_ESa" \
    "ISt4pairIKSE_SF_EEERSt3setISE_SH_SaISE_EE"
#define RELEASE_HOOK "_ZN4llvm3sys6Memory19releaseMappedMemoryERNS0_11MemoryBlockE"

static int inspect(struct elf_file *file, struct build *build)
{
    struct elf_symbol symbol, hook = {}, release;
    bool has_layer = false;

    for (size_t position = 0; elf_file_next_symbol(file, &position, &symbol);) {
        const char *parameters = symbol.name[0] == '_' ? text_after(symbol.name, HOOK) : NULL;

        has_layer |= parameters != NULL;
        if (parameters && text_equal(parameters, HOOK_PARAMETERS))
            hook = symbol;
    }
    if (!has_layer)
        return -ENOENT;
    if (!hook.name || elf_file_symbol(file, RELEASE_HOOK, &release) < 0)
        return refuse(&build->refusal, -ENOTSUP,
                      "this LLVM's onObjLoad() or releaseMappedMemory() is not the known one; "
                      "supported: LLVM 14 to 20, built with libstdc++");
    return build_probe_entry(build, file, &hook, ORC_OBJECT_LINKED)
               ?: build_probe_first_argument(build, file, &release, ORC_MEMORY_RELEASED);
}

static int rundown(struct instance *instance, struct sink *sink)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    int r = target_mappings(instance->target, &mappings);

    if (r < 0)
        return r;
    r = julia_rundown(instance, &mappings, sink);
    if (r == -ENOENT)
        r = postgres_rundown(instance, &mappings, sink);
    if (r == -ENOENT)
        return 0;
    orc_state_of(instance)->has_host = true;
    if (r == -ENOTSUP)
        return 0; /* the note says so, and trying again would not help */
    instance->note.text[0] = '\0';
    return r;
}

static void spell_method(const struct symbol *symbol, struct buffer *name)
{
    julia_spell_method(symbol, name);
    postgres_spell_method(symbol, name);
}

const struct runtime orc_runtime = {
    .name = "orc",
    /* So that GDB's interface is served beside it: LLVM's other linkers have only that. */
    .yields = true,
    .bpf_object = orc_bpf__elf_bytes,
    .inspect = inspect,
    .starts_without_code = true,
    .decode = orc_decode,
    .rundown = rundown,
    .reuses_addresses = true,
    .release = orc_release,
    .spell_method = spell_method,
};
