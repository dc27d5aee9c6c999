/* Mono, as an executable or embedded. */
#include "runtimes/mono/mono.h"

#include <uthash.h>

#include "runtimes/mono/mono.skel.h"
#include "symbols/symbol_detail.h"

#define TENANTS_MAX (1 << 20)

/* Code outside the root domain, which frees all of it at once and says nothing of each piece. */
struct tenant {
    uint64_t start, domain;
    uint32_t size;
    UT_hash_handle hh;
};

static const struct code_class classes[] = {
    [MONO_COMPILED] = {"mono", "jit", KIND_FUNCTION},
    [MONO_INTERPRETED] = {"mono", "interpreter", KIND_INTERPRETED},
    [MONO_TRAMPOLINE] = {"mono", "", KIND_STUB},
    [MONO_METHOD_TRAMPOLINE] = {"mono", "", KIND_STUB},
};

/* clang-format off */
static const char *const keywords[] = {
    [0x01] = "void", "bool", "char", "sbyte", "byte", "int16", "uint16", "int", "uint", "long",
    "ulong", "single", "double", "string", [MONO_TYPE_VAR] = "!", [0x16] = "typedbyref",
    [0x18] = "intptr", "uintptr", [0x1b] = "*()", "object", [MONO_TYPE_MVAR] = "!!",
};

static const char *const wrappers[] = {
    [1] = "delegate-invoke", "delegate-begin-invoke", "delegate-end-invoke", "runtime-invoke",
    "native-to-managed", "managed-to-native", "managed-to-managed", "remoting-invoke",
    "remoting-invoke-with-check", "xdomain-invoke", "xdomain-dispatch", "ldfld", "stfld",
    "synchronized", "dynamic-method", "castclass", "proxy_isinst", "stelemref", "unbox", "ldflda",
    "write-barrier", "other", "cominterop-invoke", "cominterop", "alloc",
};
/* clang-format on */

static bool spell(const struct mono_code *code, struct buffer *name)
{
    if (!code->named || code->wrapper_type >= ARRAY_SIZE(wrappers))
        return false;
    if (code->kind == MONO_METHOD_TRAMPOLINE)
        buffer_add_text(name, "(trampoline) ");
    else if (code->data_size == code->rules_size)
        buffer_add_text(name, "(trampoline)");
    if (code->wrapper_type) {
        buffer_add_text(name, "(wrapper ");
        buffer_add_text(name, wrappers[code->wrapper_type]);
        buffer_add_text(name, ") ");
    }
    for (size_t at = code->rules_size; at < code->data_size; at++) {
        if (code->data[at]) {
            buffer_add(name, &code->data[at], 1);
            continue;
        }

        uint8_t type = ++at < code->data_size ? code->data[at] : 0;

        if (type >= ARRAY_SIZE(keywords) || !keywords[type])
            return false;
        buffer_add_text(name, keywords[type]);
    }
    return true;
}

/* `stays` is false for code that goes. */
static void note_tenant(struct instance *instance, const struct mono_code *code, bool stays)
{
    struct tenant *tenants = instance->state, *tenant;

    HASH_FIND(hh, tenants, &code->start, sizeof(code->start), tenant);
    if (tenant) {
        HASH_DEL(tenants, tenant);
        free(tenant);
    }
    if (stays && code->domain_id && HASH_COUNT(tenants) < TENANTS_MAX) {
        tenant = NEW(struct tenant);
        *tenant = (struct tenant){code->start, code->domain, code->size};
        HASH_ADD(hh, tenants, start, sizeof(tenant->start), tenant);
    }
    instance->state = tenants;
}

/* Without a sink, it forgets those of all domains. */
static void evict_tenants(struct instance *instance, uint64_t domain, struct sink *sink)
{
    struct tenant *tenants = instance->state, *tenant, *next;

    HASH_ITER (hh, tenants, tenant, next) {
        if (sink && tenant->domain != domain)
            continue;
        if (sink)
            sink_unload(sink, tenant->start, tenant->size);
        HASH_DEL(tenants, tenant);
        free(tenant);
    }
    instance->state = tenants;
}

/* Unlike its methods, an AOT image's trampolines are not marked. No image is mapped below 4 GB. */
static bool is_precompiled(struct target *target, const struct mono_code *code)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};

    if (code->kind != MONO_TRAMPOLINE || code->start <= UINT32_MAX)
        return false;
    target_mappings(target, &mappings);

    const struct mapping *mapping = mapping_list_find(&mappings, code->start);

    return !mapping || mapping->path[0] == '/';
}

void mono_load(struct instance *instance, const struct mono_code *code, struct sink *sink)
{
    AUTO_BUFFER struct buffer name = {}, details = {};

    if (is_precompiled(instance->target, code))
        return;
    note_tenant(instance, code, true);
    if (!spell(code, &name)) {
        sink_skip(sink, code->start, code->size);
        return;
    }
    symbol_detail_add(&details, DETAIL_FRAME, code->data, code->rules_size);
    sink_load(sink, code->start, code->size,
              &(struct symbol_parts){
                  .class = &classes[code->kind],
                  .name = name.data,
                  .name_length = name.size,
                  .method_id = classes[code->kind].kind == KIND_STUB ? 0 : code->method,
                  .details = details.data,
                  .details_size = details.size,
              });
}

/* BPF cannot fault a page in, and a name may lie in a part of an assembly that is untouched. */
static void load_late(struct instance *instance, const struct mono_code *seen, struct sink *sink)
{
    const struct mono_layout *layout = mono_layout_of(instance->build);
    AUTO_FREE struct mono_code *code = xmalloc(sizeof(*code));
    struct target *target = instance->target;
    int r =
        seen->kind == MONO_INTERPRETED
            ? mono_read_interpreted(target, layout, seen->source, code)
            : mono_read_compiled(target, layout, instance->bias, seen->domain, seen->source, code);
    bool same = r > 0 && code->method == seen->method && code->start == seen->start &&
                code->size == seen->size;

    if (same)
        mono_read_name(target, code);
    mono_load(instance, same ? code : seen, sink);
}

static void decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct mono_code *code = (const void *)event->payload;

    if (event->size < MONO_CODE_HEAD || event->size != MONO_CODE_HEAD + code->data_size ||
        code->rules_size > code->data_size || code->kind >= ARRAY_SIZE(classes)) {
        sink_skip(sink, 0, 0);
    } else if (event->site == MONO_DOMAIN_FREED) {
        evict_tenants(instance, code->domain, sink);
    } else if (event->site == MONO_REMOVED) {
        note_tenant(instance, code, false);
        sink_unload(sink, code->start, code->size);
    } else {
        (code->named ? mono_load : load_late)(instance, code, sink);
    }
}

static void release(struct instance *instance)
{
    evict_tenants(instance, 0, NULL);
}

const struct runtime mono_runtime = {
    .name = "mono",
    .bpf_object = mono_bpf__elf_bytes,
    .inspect = mono_inspect,
    .decode = decode,
    .rundown = mono_rundown,
    .release = release,
    .unwind = mono_unwind,
    .symbolize = expansion_add_interpreted,
    .read_native_frame = mono_read_native_frame,
};
