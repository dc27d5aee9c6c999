/* .NET's CoreCLR, in libcoreclr.so or linked into a single-file application. */
#include "runtimes/coreclr/coreclr.h"

#include <limits.h>

#include "base/io.h"
#include "binary/stripped.h"
#include "runtimes/coreclr/coreclr.skel.h"

#define ADVICE                                                                                 \
    "perf ignores maps for .NET's code, which lies in a memfd and in assemblies: use `jitsym " \
    "record`, or `jitsym inject` after `perf record`; bpftrace and BCC read the map"

static int refuse_hook(struct build *build, int error, const char *name)
{
    return refuse(&build->refusal, -ENOTSUP, "PerfMap::%s %s in this build of CoreCLR", name,
                  error == -ENOENT ? "cannot be found" : "cannot be told from other functions");
}

static int probe_hooks(struct elf_file *file, struct build *build)
{
    struct elf_symbol stubs, precompiled, compiled = {};
    AUTO_VECTOR function_list writers = {};
    int r = stripped_find_function(file, LITERAL("stub<%d> %s<%s>"), &stubs);

    if (r < 0)
        return refuse_hook(build, r, "LogStubs");
    r = stripped_find_function(file, LITERAL(u"[PreJIT]"), &precompiled);
    if (r < 0)
        return refuse_hook(build, r, "LogPreCompiledMethod");

    /* Two functions write a line of the map, and one of them is known. */
    r = stripped_users_of_bytes(file, LITERAL("%p %x %s\n"), &writers);
    VECTOR_FOREACH (writer, &writers) {
        if (writer->address != stubs.address) {
            r = compiled.address ? -ENOTUNIQ : r;
            compiled = *writer;
        }
    }
    if (r < 0 || !compiled.address)
        return refuse_hook(build, r ?: -ENOENT, "LogJITCompiledMethod");
    return build_probe_entry(build, file, &compiled, CORECLR_COMPILED)
               ?: build_probe_entry(build, file, &precompiled, CORECLR_PRECOMPILED)
               ?: build_probe_entry(build, file, &stubs, CORECLR_STUB);
}

static int inspect(struct elf_file *file, struct build *build)
{
    char path[PATH_MAX] = "";
    int r = coreclr_read_layout(file, build) ?: probe_hooks(file, build) ?: stubs_probe_pages(file, build);

    if (r < 0)
        return r;
    reason_set(&build->advice, ADVICE);
    if (readlink(FD_PATH(elf_file_descriptor(file)), path, sizeof(path) - 1) > 0)
        build->data = xstrdup(path);
    return 0;
}

static struct clr *clr_of(struct instance *instance)
{
    struct clr *clr = instance->state = instance->state ?: NEW(struct clr);

    clr->instance = instance;
    clr->layout = (const void *)instance->build->layout;
    return clr;
}

static void unpack(struct cursor *payload, void *ret, size_t size, size_t room)
{
    const void *data = cursor_take(payload, size);

    if (data && size <= room)
        memcpy(ret, data, size);
    else
        payload->failed = true;
}

static void decode_method(struct clr *clr, const struct event *event, struct sink *sink)
{
    AUTO_FREE struct coreclr_method *method = xmalloc(sizeof(*method));
    struct cursor payload = {(const char *)event->payload, event->size};
    struct coreclr_method_head *head = &method->head;

    *head = (struct coreclr_method_head){};
    unpack(&payload, head, sizeof(*head), sizeof(*head));
    unpack(&payload, method->types, head->type_count * sizeof(method->types[0]),
           sizeof(method->types));
    unpack(&payload, method->name, head->name_size, sizeof(method->name));
    unpack(&payload, method->signature, head->signature_size, sizeof(method->signature));
    unpack(&payload, method->bounds, head->bounds_size, sizeof(method->bounds));
    if (clr->layout->version < 10)
        heaps_scan_for_stubs(clr, sink);
    if (payload.failed)
        sink_skip(sink, head->start, head->size);
    else
        coreclr_load(clr, method, sink);
}

static void decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const size_t chunk_header = sizeof(struct coreclr_module_bytes);
    struct clr *clr = clr_of(instance);

    switch (event->site) {
    case CORECLR_COMPILED:
    case CORECLR_PRECOMPILED:
        decode_method(clr, event, sink);
        modules_trim(clr);
        break;
    case CORECLR_MODULE:
        modules_trim(clr);
        if (event->size == sizeof(struct coreclr_module))
            modules_add(clr, (const void *)event->payload);
        break;
    case CORECLR_MODULE_BYTES:
        if (event->size > chunk_header)
            modules_add_bytes(clr, (const void *)event->payload, event->size - chunk_header);
        break;
    default:
        stubs_decode(clr, event, sink);
    }
}

static int rundown(struct instance *instance, struct sink *sink)
{
    return coreclr_rundown(clr_of(instance), sink);
}

static void release(struct instance *instance)
{
    struct clr *clr = instance->state;

    modules_free(clr);
    free(clr->blocks.items);
    free(clr->scanned.items);
    free(clr);
}

const struct runtime coreclr_runtime = {
    .name = "coreclr",
    .bpf_object = coreclr_bpf__elf_bytes,
    .inspect = inspect,
    .decode = decode,
    .rundown = rundown,
    .release = release,
    .spell_method = coreclr_spell_without_tier,
};
