/*
 * Finds a file's version and the offsets of its structures. .NET 9 and 10 publish many offsets in a
 * JSON text, their "data contract". The rest, and all of .NET 8's, are built in: see machine.h.
 */
#include <jansson.h>

#include "binary/stripped.h"
#include "runtimes/coreclr/coreclr.h"

#define VERSION_MARK "@(#)Version "
#define SUPPORTED "supported: .NET 8, 9 and 10"
#define DESCRIPTOR_MAGIC "DNCCDAC"
#define DESCRIPTOR_SIZE_MAX MIB

_Static_assert(sizeof(struct coreclr_layout) <= LAYOUT_SIZE_MAX, "the layout must fit");

DEFINE_CLEANUP(json_t *, json_decref)

struct contract_descriptor {
    char magic[8];
    uint32_t flags, size;
    uint64_t text;
    uint32_t pointer_data_count;
    uint64_t pointer_data; /* an array of the addresses of variables */
};

#define FIELD(since, type, field)                                         \
    {                                                                     \
#type, #field, offsetof(struct coreclr_layout, type.field), since \
    }
#define SIZE(since, type)                                             \
    {                                                                 \
#type, "!", offsetof(struct coreclr_layout, type.size), since \
    }

static const struct published {
    const char *type, *field;
    uint16_t place, since;
} published[] = {
    FIELD(9, MethodDesc, Flags3AndTokenRemainder),
    FIELD(9, MethodDesc, ChunkIndex),
    FIELD(9, MethodDesc, Flags),
    FIELD(10, MethodDesc, CodeData),
    SIZE(10, MethodDesc),
    SIZE(10, InstantiatedMethodDesc),
    FIELD(9, MethodDescChunk, MethodTable),
    FIELD(9, MethodDescChunk, FlagsAndTokenRange),
    SIZE(9, MethodDescChunk),
    FIELD(9, StoredSigMethodDesc, Sig),
    FIELD(9, StoredSigMethodDesc, cSig),
    FIELD(9, DynamicMethodDesc, MethodName),
    SIZE(10, DynamicMethodDesc),
    FIELD(9, MethodTable, MTFlags),
    FIELD(9, MethodTable, BaseSize),
    FIELD(9, MethodTable, MTFlags2),
    FIELD(9, MethodTable, Module),
    FIELD(9, MethodTable, PerInstInfo),
    FIELD(9, GenericsDictInfo, NumTypeArgs),
    FIELD(9, ParamTypeDesc, TypeArg),
    FIELD(9, Module, Flags),
    FIELD(9, Module, LoaderAllocator),
    FIELD(10, Module, PEAssembly),
    FIELD(10, Module, ReadyToRunInfo),
    FIELD(10, PEAssembly, PEImage),
    FIELD(10, PEImage, LoadedImageLayout),
    FIELD(10, NativeCodeVersionNode, NativeCode),
    FIELD(10, NativeCodeVersionNode, Next),
    FIELD(10, RealCodeHeader, MethodDesc),
    FIELD(10, RealCodeHeader, GCInfo),
    FIELD(10, RangeSection, R2RModule),
    FIELD(10, RangeSection, HeapList),
    FIELD(10, CodeHeapListNode, HeaderMap),
    FIELD(10, ReadyToRunInfo, EntryPointToMethodDescMap),
};

static json_t *read_contract(struct elf_file *file, uint64_t *ret_descriptor)
{
    struct contract_descriptor descriptor;
    AUTO_VECTOR address_list places = {};
    uint64_t address;

    if (stripped_find_bytes(file, LITERAL(DESCRIPTOR_MAGIC), &places) < 0 || places.count != 1 ||
        elf_file_read(file, places.items[0], &descriptor, sizeof(descriptor)) < 0 ||
        descriptor.size > DESCRIPTOR_SIZE_MAX ||
        elf_file_read_pointer(file, places.items[0] + offsetof(struct contract_descriptor, text),
                              &address) < 0)
        return NULL;

    AUTO_FREE char *text = xmalloc(descriptor.size + 1);

    *ret_descriptor = places.items[0];
    return elf_file_read_string(file, address, text, descriptor.size + 1) < 0
               ? NULL
               : json_loads(text, 0, NULL);
}

/* A number may be the first of an array, which then has its type too. */
static bool take_number(const json_t *value, uint16_t *ret)
{
    while (json_is_array(value))
        value = json_array_get(value, 0);
    *ret = json_integer_value(value);
    return json_is_integer(value) && (uint64_t)json_integer_value(value) <= UINT16_MAX;
}

static bool take_offset(const json_t *contract, const char *type, const char *field, uint16_t *ret)
{
    return take_number(
        json_object_get(json_object_get(json_object_get(contract, "types"), type), field), ret);
}

/* A single-file host has one mark for each library that is linked into it. */
static unsigned read_version(struct elf_file *file, struct reason *version)
{
    AUTO_VECTOR address_list places = {};
    unsigned major = 0, minor;
    char text[32];

    stripped_find_bytes(file, VERSION_MARK, strlen(VERSION_MARK), &places);
    VECTOR_FOREACH (place, &places) {
        if (elf_file_read_string(file, *place + strlen(VERSION_MARK), text, sizeof(text)) == 0 &&
            sscanf(text, "%u.%u.", &major, &minor) == 2) {
            reason_set(version, "%.*s", (int)strspn(text, "0123456789."), text);
            return major;
        }
    }
    return 0;
}

#define TAKE_OFFSET(type, field) take_offset(contract, #type, #field, &layout->type.field)

int coreclr_read_thread_layout(struct elf_file *file, struct build *build)
{
    struct coreclr_thread_layout *layout = (void *)build->layout;
    struct elf_symbol table;
    uint64_t at, pointers;
    uint16_t index;

    if (elf_file_symbol(file, "g_dacTable", &table) < 0)
        return -ENOENT;

    AUTO(json_decref) json_t *contract = read_contract(file, &at);

    if (!contract && read_version(file, &build->version) == 8) {
        *layout = coreclr_thread_layout_8;
        layout->dac_entry += table.address;
        return 0;
    }
    if (!contract || !TAKE_OFFSET(ThreadStore, FirstThreadLink) || !TAKE_OFFSET(Thread, LinkNext) ||
        !TAKE_OFFSET(Thread, OSId) || !TAKE_OFFSET(Thread, GCHandle) ||
        !TAKE_OFFSET(String, m_StringLength) || !TAKE_OFFSET(String, m_FirstChar) ||
        !take_number(json_object_get(json_object_get(contract, "globals"), "ThreadStore"), &index))
        return -ENOENT;
    return elf_file_read_pointer(file, at + offsetof(struct contract_descriptor, pointer_data),
                                 &pointers)
               ?: elf_file_read_pointer(file, pointers + index * sizeof(uint64_t),
                                        &layout->s_pThreadStore);
}

static int apply_contract(struct elf_file *file, struct coreclr_layout *layout,
                          struct reason *refusal)
{
    AUTO(json_decref) json_t *contract = read_contract(file, &(uint64_t){0});

    if (!contract && layout->version < 10)
        return 0; /* the single-file host of .NET 9 is linked without it */
    for (const struct published *item = published; item < published + ARRAY_SIZE(published); item++)
        if (layout->version >= item->since &&
            !take_offset(contract, item->type, item->field,
                         (uint16_t *)((char *)layout + item->place)))
            return refuse(refusal, -ENOTSUP, "the data contract of this .NET %u lacks %s.%s",
                          layout->version, item->type, item->field);
    return 0;
}

int coreclr_read_layout(struct elf_file *file, struct build *build)
{
    struct coreclr_layout *layout = (void *)build->layout;
    struct elf_symbol table;

    if (elf_file_symbol(file, "g_dacTable", &table) < 0)
        return -ENOENT;
    coreclr_builtin_layout(read_version(file, &build->version), layout);
    layout->g_dacTable = table.address;
    /*
     * The contract of .NET 11 is not enough. It lacks PrepareCodeConfig, which has the tier, and
     * the formats of the debug information and of a first version's tier are not those of .NET 10.
     */
    if (layout->version > 10)
        return refuse(&build->refusal, -ENOTSUP,
                      "CoreCLR %s is not supported; " SUPPORTED
                      ". Names need offsets that .NET does "
                      "not publish: update jitsymd, or use plain perf with DOTNET_PerfMapEnabled=1 "
                      "and DOTNET_EnableWriteXorExecute=0",
                      build->version.text);
    if (layout->version < 8)
        return refuse(&build->refusal, -ENOTSUP, "CoreCLR %s is not supported; " SUPPORTED,
                      layout->version ? build->version.text : "without a version");
    return apply_contract(file, layout, &build->refusal);
}
