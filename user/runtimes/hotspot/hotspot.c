/* OpenJDK's JVM. Every piece of its generated code is a blob in its code cache. */
#include "runtimes/hotspot/hotspot.h"

#include "runtimes/hotspot/hotspot.skel.h"

#define LEVELS 5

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
    {"_ZN6Method21build_method_countersEP6ThreadPS_", HOTSPOT_FIRST_RUN, false},
    {"_ZN6Method21build_method_countersEPS_P6Thread", HOTSPOT_FIRST_RUN_JDK_11, false},
};

#define FUNCTION(tier)                 \
    {                                  \
        "hotspot", tier, KIND_FUNCTION \
    }

static const struct code_class stub_class = {"hotspot", "", KIND_STUB};
static const struct code_class interpreted_class = {"hotspot", "interpreter", KIND_INTERPRETED};
/* By compilation level, and then by whether the code is entered on stack. */
static const struct code_class method_classes[LEVELS][2] = {
    {FUNCTION("native"), FUNCTION("native")},
    {FUNCTION("c1"), FUNCTION("c1-osr")},
    {FUNCTION("c1-counted"), FUNCTION("c1-counted-osr")},
    {FUNCTION("c1-profiled"), FUNCTION("c1-profiled-osr")},
    {FUNCTION("c2"), FUNCTION("c2-osr")},
};

static int inspect(struct elf_file *file, struct build *build)
{
    struct elf_symbol table;
    int r = elf_file_symbol(file, "gHotSpotVMStructs", &table);

    for (const struct hook *hook = hooks; r == 0 && hook < hooks + ARRAY_SIZE(hooks); hook++) {
        struct elf_symbol function;

        if (elf_file_symbol(file, hook->symbol, &function) == 0)
            r = (hook->site == HOTSPOT_RETURNED ? build_probe_returns : build_probe_entry)(
                build, file, &function, hook->site);
        else if (hook->required)
            r = refuse(&build->refusal, -ENOTSUP,
                       "this libjvm is stripped of its CodeCache symbols; use a build that keeps "
                       "its symbol table, as Debian's and Temurin's do");
    }
    return r ?: hotspot_read_layout(file, (void *)build->layout, &build->refusal);
}

void hotspot_load(const struct hotspot_blob *blob, struct sink *sink)
{
    uint64_t size = blob->code_end - blob->code_begin;
    AUTO_BUFFER struct buffer name = {};
    struct symbol_parts parts = {
        .class = &stub_class,
        .name = blob->text,
        .name_length = blob->lengths[HOTSPOT_CLASS],
        .frame_size = MAX(blob->frame_words, 0) * sizeof(uint64_t),
        .method_id = blob->method,
    };

    if (blob->method) {
        if (blob->level >= LEVELS || hotspot_spell(blob, &name) < 0) {
            sink_skip(sink, blob->code_begin, size);
            return;
        }
        parts.class = blob->address
                          ? &method_classes[blob->level][blob->entry_bci != HOTSPOT_NOT_OSR]
                          : &interpreted_class;
        parts.name = name.data;
        parts.name_length = name.size;
    }
    if (size)
        sink_load(sink, blob->code_begin, size, &parts);
}

/* BPF cannot fault a page in, and names in the class-data archive are often untouched. */
static void load_late(struct instance *instance, const struct hotspot_blob *seen, struct sink *sink)
{
    const struct hotspot_layout *layout = (const void *)instance->build->layout;
    AUTO_FREE struct hotspot_blob *blob = xmalloc(sizeof(*blob));

    if (!seen->address)
        hotspot_read_interpreted(instance->target, layout, seen->method, blob);
    else if (hotspot_read_range(instance->target, layout, seen->address, blob) == 0)
        hotspot_read_names(instance->target, layout, blob);
    if (blob->named && blob->method == seen->method && blob->code_begin == seen->code_begin &&
        blob->code_end == seen->code_end)
        hotspot_load(blob, sink);
    else
        sink_skip(sink, seen->code_begin, seen->code_end - seen->code_begin);
}

static void decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct hotspot_blob *blob = (const void *)event->payload;

    if (event->size < offsetof(struct hotspot_blob, text) || event->size != hotspot_blob_size(blob))
        sink_skip(sink, 0, 0);
    else if (event->site == HOTSPOT_FREED)
        sink_unload(sink, blob->code_begin, blob->code_end - blob->code_begin);
    else if (blob->named)
        hotspot_load(blob, sink);
    else
        load_late(instance, blob, sink);
}

const struct runtime hotspot_runtime = {
    .name = "hotspot",
    .bpf_object = hotspot_bpf__elf_bytes,
    .inspect = inspect,
    .decode = decode,
    .rundown = hotspot_rundown,
    .rundown_interpreted = hotspot_list_interpreted,
    .unwind = hotspot_unwind,
    .symbolize = expansion_add_interpreted,
};
