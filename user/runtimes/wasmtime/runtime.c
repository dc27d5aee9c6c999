/*
 * Wasmtime with no profiling option. It compiles a module to an ELF image with a symbol table, runs
 * the code in place, and shows each image to its profiling agent, even to the one that does
 * nothing.
 */
#include <elf.h>

#include "base/text.h"
#include "binary/stripped.h"
#include "runtimes/object.h"
#include "runtimes/runtime.h"

#include "runtimes/wasmtime/wasmtime.skel.h"

#define OSABI_WASMTIME 200
#define PAGES_BEFORE_TEXT_MAX 16
#define VTABLES_MAX 4
#define REMEDY "; choose its VTune strategy: wasmtime --profile=vtune, or Config::profiler"

static const struct code_class function_class = {"wasmtime", "", KIND_FUNCTION};
static const struct code_class stub_class = {"wasmtime", "", KIND_STUB};

static int inspect(struct elf_file *file, struct build *build)
{
    struct elf_symbol symbol, hook = {};
    AUTO_VECTOR function_list callers = {};
    bool is_wasmtime = false;

    for (size_t position = 0; elf_file_next_symbol(file, &position, &symbol);) {
        if (symbol.name[0] == 'w')
            is_wasmtime |= text_equal(symbol.name, "wasmtime_module_new");
        /* Rust's two manglings both keep these words. */
        if (symbol.name[0] != '_' || !symbol.is_function || !strstr(symbol.name, "wasmtime"))
            continue;
        is_wasmtime |= strstr(symbol.name, "CodeMemory") != NULL;
        if (strstr(symbol.name, "NullProfilerAgent") && strstr(symbol.name, "register_module"))
            hook = symbol;
    }
    if (!is_wasmtime)
        return -ENOENT;
    if (!hook.name)
        return refuse(&build->refusal, -ENOTSUP,
                      "this Wasmtime has no symbol for the place where it publishes code" REMEDY);
    /*
     * The function is empty, so the compiler may have merged it with other empty ones. Those may be
     * called often, and a probe would slow them down.
     */
    if (stripped_users_of_address(file, hook.address, &callers) < 0 || callers.count ||
        elf_file_count_pointers(file, hook.address) > VTABLES_MAX)
        return refuse(&build->refusal, -ENOTSUP,
                      "this Wasmtime's hook is shared with other functions" REMEDY);
    return build_probe_entry(build, file, &hook, 0);
}

/* Wasmtime's own map has only the last part of "wasm[0]::function[7]::name". */
static void load(const struct object_functions *functions, struct sink *sink)
{
    VECTOR_FOREACH (function, &functions->list) {
        const char *index = strstr(function->name, "]::function[");
        const char *name = index ? strstr(index + 1, "]::") : NULL;

        sink_load_named(sink, function->start, function->size,
                        index ? &function_class : &stub_class,
                        name ? name + strlen("]::") : function->name);
    }
}

static void decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    CLEANUP(object_functions_free) struct object_functions functions = {};
    struct object object;

    if (!object_from_event(instance->target, event, &object)) {
        sink_skip(sink, 0, 0);
    } else if (object_list_functions(&object, true, &functions) < 0 || !object_held(&object)) {
        sink_skip(sink, object.address, object.size <= UINT32_MAX ? object.size : 0);
    } else {
        sink_unload(sink, object.address, object.size); /* a freed module has no event */
        load(&functions, sink);
    }
}

/* An image begins a few pages before its code, and ends with its section headers. */
static void visit(struct target *target, const struct mapping *code, struct sink *sink)
{
    CLEANUP(object_functions_free) struct object_functions functions = {};
    uint64_t start = code->start;
    Elf64_Ehdr header = {}, again;

    sink_stamp(sink);
    for (int i = 0; memcmp(header.e_ident, ELFMAG, SELFMAG) != 0; i++)
        if (i == PAGES_BEFORE_TEXT_MAX || PEEK(target, start -= getpagesize(), header))
            return;

    struct object object = {target, start, header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr)};

    if (header.e_ident[EI_OSABI] == OSABI_WASMTIME && code->end - start <= object.size &&
        object_list_functions(&object, true, &functions) == 0 && PEEK(target, start, again) == 0 &&
        memcmp(&header, &again, sizeof(header)) == 0)
        load(&functions, sink);
}

static int rundown(struct instance *instance, struct sink *sink)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    int r = target_mappings(instance->target, &mappings);

    VECTOR_FOREACH (mapping, &mappings)
        if (mapping->executable && !sink_is_full(sink))
            visit(instance->target, mapping, sink);
    return r;
}

const struct runtime wasmtime_runtime = {
    .name = "wasmtime",
    .aliases = "wasm webassembly",
    .bpf_object = wasmtime_bpf__elf_bytes,
    .inspect = inspect,
    .starts_without_code = true,
    .decode = decode,
    .rundown = rundown,
};
