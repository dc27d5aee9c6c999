/* Reads the layout from VMStructs: the tables of fields and types that a JVM has for debuggers. */
#include "arch/arch.h"
#include "base/text.h"
#include "binary/stripped.h"
#include "runtimes/hotspot/hotspot.h"
#include "runtimes/hotspot/scopes.h"

#define ENTRIES_MAX 8192
#define NAME_SIZE 64
#define OFFSET_MAX 4096
#define FIRST_TO_SKIP_ZERO 20 /* the JDK whose compressed numbers have no zero byte */

/*
 * The JVM publishes the shape of these entries only in variables that it sets as it starts. It is
 * the same in all releases; with another, no wanted field would be found.
 */
struct field_entry {
    uint64_t typeName, fieldName, typeString;
    int32_t isStatic;
    uint64_t offset, address;
};

struct type_entry {
    uint64_t typeName, superclassName;
    int32_t isOopType, isIntegerType, isUnsigned;
    uint64_t size;
};

/* A field's offset, a static field's address, or with an empty `field`, a type's size. */
struct fact {
    char type[NAME_SIZE], field[NAME_SIZE];
    uint64_t value;
    uint64_t slot; /* where a field's offset is kept */
};

typedef VECTOR(struct fact) fact_list;

static int read_name(struct elf_file *file, uint64_t slot, char name[NAME_SIZE])
{
    uint64_t address = 0;
    int r = elf_file_read_pointer(file, slot, &address);

    name[0] = '\0';
    return r < 0 || !address ? r : elf_file_read_string(file, address, name, NAME_SIZE);
}

static int read_field(struct elf_file *file, uint64_t at, struct fact *fact)
{
    struct field_entry entry;

    if (elf_file_read(file, at, &entry, sizeof(entry)) < 0 ||
        read_name(file, at + offsetof(struct field_entry, fieldName), fact->field) < 0)
        return -EFAULT;
    fact->value = entry.offset;
    if (!entry.isStatic) {
        fact->slot = at + offsetof(struct field_entry, offset);
        return 0;
    }
    return elf_file_read_pointer(file, at + offsetof(struct field_entry, address), &fact->value);
}

static int read_type(struct elf_file *file, uint64_t at, struct fact *fact)
{
    return elf_file_read(file, at + offsetof(struct type_entry, size), &fact->value,
                         sizeof(fact->value));
}

static int read_table(struct elf_file *file, const char *name, size_t stride,
                      int (*read_entry)(struct elf_file *, uint64_t, struct fact *),
                      fact_list *facts)
{
    struct elf_symbol symbol;
    uint64_t table = 0;
    int r = elf_file_symbol(file, name, &symbol);

    r = r ?: elf_file_read_pointer(file, symbol.address, &table);
    for (size_t i = 0; r == 0 && i < ENTRIES_MAX; i++) {
        struct fact fact = {};

        r = read_name(file, table + i * stride, fact.type);
        if (r < 0 || !fact.type[0])
            break;
        r = read_entry(file, table + i * stride, &fact);
        VECTOR_PUSH(facts, fact);
    }
    return r;
}

/* Among the file's constructors, which need no symbols, the one that fills in `slot`. */
static bool find_constructor(struct elf_file *file, uint64_t slot, constant_store_list *stores)
{
    uint64_t array = 0, address;
    size_t size = elf_file_section(file, ".init_array", &array).left;
    struct elf_symbol function;

    /* They are in the order of their files' names, so this one is near the end. */
    for (size_t i = size / sizeof(address), tried = 0; i-- && tried++ < ENTRIES_MAX;) {
        if (elf_file_read_pointer(file, array + i * sizeof(address), &address) < 0 ||
            stripped_function_at(file, address, &function) < 0)
            continue;

        AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, &function);

        stores->count = 0;
        if (arch_constant_stores(&code, stores) == 0)
            VECTOR_FOREACH (store, stores)
                if (store->address == slot)
                    return true;
    }
    return false;
}

/*
 * From JDK 16 the offsets are not constants to the compiler: the file has zeros, and a constructor
 * fills them in. Reading that code, and not a process, keeps one target from misleading us about
 * all the others that map the file.
 */
static int run_constructor(struct elf_file *file, fact_list *facts, struct reason *refusal)
{
    AUTO_VECTOR constant_store_list stores = {};
    uint64_t slot = 0;
    bool filled = false;

    VECTOR_FOREACH (fact, facts) {
        if (fact->slot && text_equal(fact->type, "CodeBlob")) {
            filled |= fact->value != 0;
            slot = text_equal(fact->field, "_frame_size") ? fact->slot : slot;
        }
    }
    if (filled)
        return 0;
    if (!find_constructor(file, slot, &stores))
        return refuse(refusal, -ENOTSUP,
                      "cannot find the constructor of this JVM's VMStructs; use another build");
    VECTOR_FOREACH (fact, facts) {
        if (fact->slot)
            fact->value = UINT64_MAX;
        VECTOR_FOREACH (store, &stores)
            if (store->address == fact->slot)
                fact->value = store->value;
    }
    return 0;
}

static const struct fact *find(const fact_list *facts, const char *type, const char *field)
{
    VECTOR_FOREACH (fact, facts)
        if (text_equal(fact->field, field) && text_equal(fact->type, type))
            return fact;
    return NULL;
}

/* Fields move between classes from one release to another, so `types` lists each class to try. */
struct wanted {
    size_t member;
    const char *field;
    const char *types[2];
};

#define MEMBER(path) offsetof(struct hotspot_layout, path)
#define FIELD(type, field)          \
    {                               \
        MEMBER(type.field), #field, \
        {                           \
#type                   \
        }                           \
    }
#define SIZE(type)             \
    {                          \
        MEMBER(type.size), "", \
        {                      \
#type              \
        }                      \
    }

static int take(const fact_list *facts, const struct wanted *wanted, struct hotspot_layout *layout,
                struct reason *refusal)
{
    const struct fact *fact = NULL;

    for (size_t i = 0; !fact && i < ARRAY_SIZE(wanted->types) && wanted->types[i]; i++)
        fact = find(facts, wanted->types[i], wanted->field);
    if (!fact || fact->value > OFFSET_MAX)
        return refuse(refusal, -ENOTSUP,
                      "this JVM does not describe %s::%s; supported: " HOTSPOT_SUPPORTED,
                      wanted->types[0], wanted->field[0] ? wanted->field : "sizeof");
    *(__u32 *)((char *)layout + wanted->member) = fact->value;
    return 0;
}

static __u32 offset_of(const fact_list *facts, const char *type, const char *field)
{
    const struct fact *fact = find(facts, type, field);

    return fact && fact->value <= OFFSET_MAX ? fact->value : 0;
}

#define NMETHOD_FIELD(field) \
    .field = offset_of(facts, "nmethod", #field) ?: offset_of(facts, "CompiledMethod", #field) ?: offset_of(facts, "CodeBlob", #field)

/* A JVM that does not describe these is still served, without lines. */
static struct hotspot_debug_layout read_debug_layout(struct elf_file *file, const fact_list *facts)
{
    const struct fact *version = find(facts, "Abstract_VM_Version", "_vm_major_version");
    const struct fact *count =
        find(facts, "ImmutableOopMapSet", "_count") ?: find(facts, "OopMapSet", "_om_count");
    __u32 in_class = offset_of(facts, "InstanceKlass", "_source_file_name_index");
    int32_t major = 0;

    if (version && elf_file_read(file, version->value, &major, sizeof(major)) < 0)
        major = 0; /* early builds of 11 set it as they start */

    /* JDK 8, which has one heap, calls its JVM 25. */
    struct hotspot_debug_layout debug = {
        .skips_zero = major >= FIRST_TO_SKIP_ZERO && !find(facts, "CodeCache", "_heap"),
        .class_has_file = in_class != 0,
        ._source_file_name_index =
            in_class ?: offset_of(facts, "ConstantPool", "_source_file_name_index"),
        .ImmutableOopMapSet_count = count && count->value <= OFFSET_MAX ? count->value : 0,
        .ConstMethod = {offset_of(facts, "ConstMethod", "_constMethod_size"),
                        offset_of(facts, "ConstMethod", "_flags")
                            ?: offset_of(facts, "ConstMethod", "_flags._flags"),
                        offset_of(facts, "ConstMethod", "_code_size"),
                        offset_of(facts, "ConstMethod", "")},
        .nmethod = {NMETHOD_FIELD(_compile_id), NMETHOD_FIELD(_oop_maps),
                    NMETHOD_FIELD(_scopes_pcs_offset), NMETHOD_FIELD(_metadata_offset),
                    NMETHOD_FIELD(_scopes_data_begin), NMETHOD_FIELD(_dependencies_offset),
                    NMETHOD_FIELD(_immutable_data), NMETHOD_FIELD(_immutable_data_size),
                    NMETHOD_FIELD(_scopes_data_offset), NMETHOD_FIELD(_mutable_data),
                    NMETHOD_FIELD(_relocation_size)},
    };
    const __auto_type code = &debug.nmethod;

    debug.is_known =
        version && count && offset_of(facts, "PcDesc", "") == sizeof(struct PcDesc) &&
        debug._source_file_name_index && debug.ConstMethod._constMethod_size &&
        debug.ConstMethod._flags && debug.ConstMethod._code_size && debug.ConstMethod.size &&
        code->_compile_id && find(facts, "CodeBlob", "_oop_maps") && code->_scopes_pcs_offset &&
        (code->_immutable_data ? code->_immutable_data_size && code->_scopes_data_offset
                               : (code->_scopes_data_begin || code->_scopes_data_offset) &&
                                     code->_dependencies_offset) &&
        (code->_mutable_data ? code->_relocation_size : code->_metadata_offset);
    return debug;
}

static int read_facts(struct elf_file *file, fact_list *facts, struct reason *refusal)
{
    int r = read_table(file, "gHotSpotVMStructs", sizeof(struct field_entry), read_field, facts);

    r = r ?: read_table(file, "gHotSpotVMTypes", sizeof(struct type_entry), read_type, facts);
    return r < 0 ? refuse(refusal, -ENOEXEC, "the JVM's VMStructs table is damaged")
                 : run_constructor(file, facts, refusal);
}

struct hotspot_thread_layout hotspot_read_thread_layout(struct elf_file *file)
{
    AUTO_VECTOR fact_list facts = {};
    struct reason refusal;
    const struct fact *object =
        read_facts(file, &facts, &refusal) < 0 ? NULL : find(&facts, "JavaThread", "_threadObj");
    const struct fact *head = find(&facts, "Threads", "_thread_list");
    char declared[NAME_SIZE];

    if (!object || read_name(file,
                             object->slot - offsetof(struct field_entry, offset) +
                                 offsetof(struct field_entry, typeString),
                             declared) < 0)
        return (struct hotspot_thread_layout){};
    return (struct hotspot_thread_layout){
        offset_of(&facts, "ThreadsList", "_length"),
        offset_of(&facts, "ThreadsList", "_threads"),
        offset_of(&facts, "JavaThread", "_osthread") ?: offset_of(&facts, "Thread", "_osthread"),
        offset_of(&facts, "JavaThread", "_threadObj"),
        offset_of(&facts, "OSThread", "_thread_id"),
        head ? head->value : 0,
        offset_of(&facts, "JavaThread", "_next"),
        .has_handle = text_equal(declared, "OopHandle"),
    };
}

int hotspot_read_layout(struct elf_file *file, struct hotspot_layout *ret, struct reason *refusal)
{
    AUTO_VECTOR fact_list facts = {};
    int r = read_facts(file, &facts, refusal);

    if (r < 0)
        return r;

    const struct fact *one_heap = find(&facts, "CodeCache", "_heap");
    const struct fact *heaps = one_heap ?: find(&facts, "CodeCache", "_heaps");
    const struct fact *loaders = find(&facts, "ClassLoaderDataGraph", "_head");
    const struct fact *object = find(&facts, "SystemDictionary",
                                     "_well_known_klasses[SystemDictionary::Object_klass_knum]");
    bool has_lists = !object || find(&facts, "ClassLoaderData", "_klasses");
    bool offsets = !find(&facts, "CodeBlob", "_code_begin");
    struct hotspot_layout layout = {.CodeBlob.offsets = offsets, .has_one_heap = one_heap != NULL};
    const struct wanted wanted[] = {
        FIELD(CodeBlob, _name),
        FIELD(CodeBlob, _size),
        FIELD(CodeBlob, _frame_size),
        {MEMBER(CodeBlob._code_begin), offsets ? "_code_offset" : "_code_begin", {"CodeBlob"}},
        {MEMBER(CodeBlob._code_end), offsets ? "_data_offset" : "_code_end", {"CodeBlob"}},
        {MEMBER(nmethod._method), "_method", {"nmethod", "CompiledMethod"}},
        FIELD(nmethod, _entry_bci),
        FIELD(nmethod, _comp_level),
        FIELD(Method, _constMethod),
        FIELD(Method, _method_counters),
        FIELD(Method, _method_data),
        FIELD(ConstMethod, _constants),
        FIELD(ConstMethod, _name_index),
        FIELD(ConstMethod, _signature_index),
        FIELD(ConstantPool, _pool_holder),
        SIZE(ConstantPool),
        FIELD(Klass, _name),
        FIELD(Klass, _layout_helper),
        has_lists ? (struct wanted)FIELD(Klass, _next_link)
                  : (struct wanted)FIELD(Klass, _next_sibling),
        FIELD(InstanceKlass, _methods),
        {MEMBER(Array._length), "_length", {"Array<int>"}},
        {MEMBER(Array._data), "_data", {"Array<Method*>"}},
        has_lists ? (struct wanted)FIELD(ClassLoaderData, _klasses)
                  : (struct wanted)FIELD(Klass, _subklass),
        FIELD(ClassLoaderData, _next),
        FIELD(Symbol, _length),
        FIELD(Symbol, _body),
        {MEMBER(GrowableArray._len), "_len", {"GrowableArrayBase", "GenericGrowableArray"}},
        {MEMBER(GrowableArray._data), "_data", {"GrowableArray<int>"}},
        FIELD(CodeHeap, _memory),
        FIELD(CodeHeap, _segmap),
        FIELD(CodeHeap, _log2_segment_size),
        FIELD(VirtualSpace, _low),
        FIELD(VirtualSpace, _high),
        {MEMBER(HeapBlock._length), "_length", {"HeapBlock::Header"}},
        {MEMBER(HeapBlock._used), "_used", {"HeapBlock::Header"}},
        SIZE(HeapBlock),
    };

    if (!heaps || !loaders)
        return refuse(refusal, -ENOTSUP,
                      "this JVM does not describe its code cache; supported: " HOTSPOT_SUPPORTED);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(wanted); i++)
        r = take(&facts, &wanted[i], &layout, refusal);
    if (r < 0)
        return r;
    layout.CodeCache_heaps = heaps->value;
    layout.ClassLoaderDataGraph_head = loaders->value;
    layout.Object_klass = has_lists ? 0 : object->value;
    layout.debug = read_debug_layout(file, &facts);
    *ret = layout;
    return 0;
}
