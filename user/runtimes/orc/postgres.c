/*
 * The code of the queries that a PostgreSQL backend is running now. Their objects are long freed,
 * so names come from ORC's table of exported symbols, and sizes from the .eh_frame that was loaded
 * with the code. That table is reached by way of the transaction:
 *
 *     ResourceOwner -> LLVMJitContext -> LLVMJitHandle -> ResourceTracker -> JITDylib
 */
#include "base/text.h"
#include "runtimes/call_frames.h"
#include "runtimes/orc/orc.h"

#define KNOWN_VERSION 1500
#define PGJIT_OPT3 2
#define PGJIT_INLINE 4
#define OWNERS_MAX 65536
#define CONTEXTS_MAX 65536
#define DYLIBS_MAX 2 /* one for optimized code, and one for the rest */
#define BUCKETS_MAX MIB
#define NAME_SIZE 64
#define SEARCHED_MAX (64 * MIB)
#define FRAME_ALIGNMENT 4

struct Pg_magic_struct {
    int32_t len, version;
};

struct ResourceArray {
    uint64_t itemsarr, invalidval;
    uint32_t capacity, nitems, maxitems, lastidx;
};

struct ResourceOwnerData {
    uint64_t parent, firstchild, nextchild, name;
    struct ResourceArray other_arrays[9], jitarr;
};

struct LLVMJitContext {
    uint32_t flags;
    uint64_t resowner, instr[9];
    uint64_t module_generation, llvm_context, module;
    uint32_t compiled, counter;
    uint64_t handles;
};

struct List {
    uint32_t type, length, max_length;
    uint64_t elements;
};

struct LLVMJitHandle {
    uint64_t lljit, resource_tracker;
};

struct ResourceTracker {
    uint64_t RefCount, JDAndFlag; /* the lowest bit says that its code has been removed */
};

struct JITDylib {
    uint64_t RefCount;
    struct {
        uint64_t data, length;
        char local[16];
    } Name;
    uint64_t ES, State;
    char GeneratorsMutex[ARCH_MUTEX_SIZE];
    struct {
        uint64_t Buckets;
        uint32_t NumEntries, NumTombstones, NumBuckets;
    } Symbols;
};

struct symbol_bucket {
    uint64_t entry; /* of the string pool; negative in a bucket that is empty */
    uint64_t Addr, flags;
};

struct pool_entry {
    uint64_t keyLength, references;
};

struct dylib {
    uint64_t address;
    bool is_transformed; /* by inlining or optimizing, which add functions and remove them */
};

typedef VECTOR(struct dylib) dylib_list;

/* "evalexpr_3_0" is the first function of the fourth module that the backend has made. */
struct expression {
    uint64_t start, module, number;
};

typedef VECTOR(struct expression) expression_list;

static int add_dylib(struct target *target, const struct LLVMJitContext *context,
                     dylib_list *dylibs)
{
    struct ResourceTracker tracker;
    struct LLVMJitHandle handle;
    struct dylib *dylib = NULL;
    struct List list;
    uint64_t first;

    if (PEEK(target, context->handles, list) || PEEK(target, list.elements, first) ||
        PEEK(target, first, handle) || PEEK(target, handle.resource_tracker, tracker) ||
        tracker.JDAndFlag & 1)
        return -EAGAIN;
    VECTOR_FOREACH (known, dylibs)
        if (known->address == tracker.JDAndFlag)
            dylib = known;
    dylib = dylib ?: VECTOR_PUSH(dylibs, (struct dylib){tracker.JDAndFlag});
    dylib->is_transformed |= (context->flags & (PGJIT_OPT3 | PGJIT_INLINE)) != 0;
    return dylibs->count > DYLIBS_MAX ? -EAGAIN : 0;
}

static int visit_owner(struct target *target, uint64_t address, const struct ResourceArray *array,
                       dylib_list *dylibs)
{
    if (!array->nitems)
        return 0;
    if (array->capacity > CONTEXTS_MAX)
        return -EAGAIN;

    size_t size = array->capacity * sizeof(uint64_t);
    AUTO_FREE uint64_t *items = xmalloc(size);
    /* A small one is an array, whose room is all used before it grows; a large one is hashed. */
    size_t count = array->maxitems == array->capacity ? array->nitems : array->capacity;
    int r = target_read(target, array->itemsarr, items, size);

    for (size_t i = 0; r == 0 && i < MIN(count, array->capacity); i++) {
        struct LLVMJitContext context;

        if (items[i] == array->invalidval)
            continue;
        if (PEEK(target, items[i], context) || context.resowner != address)
            return -EAGAIN;
        if (context.handles)
            r = add_dylib(target, &context, dylibs);
    }
    return r < 0 ? -EAGAIN : 0;
}

static int list_dylibs(struct target *target, uint64_t top_variable, dylib_list *ret)
{
    AUTO_VECTOR address_list unvisited = {};
    uint64_t *top = VECTOR_PUSH(&unvisited, 0);
    int r = PEEK(target, top_variable, *top);

    for (size_t count = 0; r == 0 && unvisited.count;) {
        uint64_t address = unvisited.items[--unvisited.count];
        struct ResourceOwnerData owner;

        if (!address)
            continue;
        if (++count > OWNERS_MAX || PEEK(target, address, owner))
            return -EAGAIN;
        VECTOR_PUSH(&unvisited, owner.nextchild);
        VECTOR_PUSH(&unvisited, owner.firstchild);
        r = visit_owner(target, address, &owner.jitarr, ret);
    }
    return r;
}

/* The table also has the server's own functions that the code calls. */
static int add_expression(struct target *target, const struct symbol_bucket *bucket,
                          expression_list *expressions)
{
    struct expression expression = {bucket->Addr};
    char name[NAME_SIZE] = "";
    struct pool_entry entry;

    if (PEEK(target, bucket->entry, entry) ||
        target_read(target, bucket->entry + sizeof(entry), name,
                    MIN(entry.keyLength, sizeof(name) - 1)))
        return -EAGAIN;

    char *number = (char *)text_after(name, "evalexpr_"), *module = strsep(&number, "_");

    if (number && parse_number(module, 10, &expression.module) == 0 &&
        parse_number(number, 10, &expression.number) == 0)
        VECTOR_PUSH(expressions, expression);
    return 0;
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct expression *)a)->start, ((const struct expression *)b)->start);
}

/* Those that have been linked, by address. */
static int list_expressions(struct target *target, uint64_t address, expression_list *ret)
{
    struct JITDylib dylib;

    if (PEEK(target, address, dylib))
        return -EAGAIN;

    size_t count = dylib.Symbols.NumBuckets, used = 0;

    /* That is another LLVM's layout, unless the query has just ended. Both are tried again. */
    if (dylib.Name.data != address + offsetof(struct JITDylib, Name.local) ||
        memcmp(dylib.Name.local, "main", sizeof("main")) != 0 || !powerof2(count) ||
        count > BUCKETS_MAX)
        return -EPROTO;

    size_t size = count * sizeof(struct symbol_bucket);
    AUTO_FREE struct symbol_bucket *buckets = xmalloc(size);
    int r = target_read(target, dylib.Symbols.Buckets, buckets, size);

    for (size_t i = 0; r == 0 && i < count; i++) {
        if ((int64_t)buckets[i].entry < 0)
            continue;
        used++;
        if (buckets[i].Addr)
            r = add_expression(target, &buckets[i], ret);
    }
    VECTOR_SORT(ret, compare_starts);
    return r < 0 || used != dylib.Symbols.NumEntries ? -EAGAIN : 0;
}

/* The search for one dylib's modules. */
struct search {
    bool is_transformed;
    expression_list expressions;
    size_t found;
    struct sink *sink;
};

static const struct expression *expression_at(const struct search *search, uint64_t start)
{
    return VECTOR_SEARCH(&search->expressions, &(struct expression){start}, compare_starts);
}

/*
 * A module's only other functions are those that take a row apart, and ORC keeps no name of theirs.
 * But all functions take their numbers from one counter, and lie in the order in which they were
 * made. So those names follow from their places, if the numbers that are known bear that out.
 */
static bool is_in_sequence(const struct search *search, const struct object_functions *module,
                           const struct expression *first)
{
    for (size_t i = 0; i < module->list.count; i++) {
        const struct expression *expression = expression_at(search, module->list.items[i].start);

        if (expression &&
            (expression->module != first->module || expression->number != first->number + i))
            return false;
    }
    return !search->is_transformed;
}

static void load_module(struct search *search, const struct object_functions *module)
{
    const struct expression *first =
        module->list.count ? expression_at(search, module->list.items->start) : NULL;

    if (!first)
        return;

    bool in_sequence = is_in_sequence(search, module, first);

    for (size_t i = 0; i < module->list.count; i++) {
        struct object_function function = module->list.items[i];
        const struct expression *expression = expression_at(search, function.start);
        AUTO_FREE char *name =
            expression    ? xprintf("evalexpr_%lu_%lu", expression->module, expression->number)
            : in_sequence ? xprintf("deform_%lu_%lu", first->module, first->number + i)
                          : xstrdup("");

        function.name = name;
        search->found += expression != NULL;
        object_function_load(&function, &orc_function_class, search->sink);
    }
}

/* An .eh_frame begins with a CIE: a length, an id of 0, version 1, and an augmentation "z...". */
static void search_mapping(struct search *search, struct target *target,
                           const struct mapping *mapping)
{
    static const char cie[] = {0, 0, 0, 0, 1, 'z'};
    size_t size = mapping->end - mapping->start;
    AUTO_FREE char *bytes = xmalloc(size);

    if (target_read(target, mapping->start, bytes, size) < 0)
        return;
    for (size_t at = 0, taken; at + sizeof(uint32_t) + sizeof(cie) <= size;
         at += MAX(roundup(taken, FRAME_ALIGNMENT), FRAME_ALIGNMENT)) {
        CLEANUP(object_functions_free) struct object_functions module = {};

        taken = 0;
        if (memcmp(bytes + at + sizeof(uint32_t), cie, sizeof(cie)) == 0)
            taken = call_frames_list_functions((struct cursor){bytes + at, size - at},
                                               mapping->start + at, &module);
        load_module(search, &module);
    }
}

/* LLVM maps a module's constants on their own. Nothing else in a backend is mapped like that. */
static int search_mappings(struct search *search, struct target *target)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    int r = target_mappings(target, &mappings);
    uint64_t room = SEARCHED_MAX;

    VECTOR_FOREACH (mapping, &mappings) {
        if (mapping->path[0] || mapping->writable || mapping->executable ||
            mapping->end - mapping->start > room)
            continue;
        room -= mapping->end - mapping->start;
        search_mapping(search, target, mapping);
    }
    /* A module that is being linked has its addresses a moment before it has its .eh_frame. */
    return r ?: search->found == search->expressions.count ? 0 : -EAGAIN;
}

/* No name is used twice, so the same names before and after mean the same code all the while. */
static int load_dylib(struct target *target, uint64_t dylib, uint64_t top_variable,
                      struct sink *sink)
{
    struct sink unconfirmed = {.flags = sink->flags, .bytes_max = sink->bytes_max};
    struct search search = {.is_transformed = true, .sink = &unconfirmed};
    AUTO_VECTOR expression_list after = {};
    AUTO_VECTOR dylib_list dylibs = {};

    sink_stamp(&unconfirmed);

    int r = list_expressions(target, dylib, &search.expressions);

    /* Only contexts that are read between the two lists are sure to be those of this code. */
    r = r ?: list_dylibs(target, top_variable, &dylibs);
    VECTOR_FOREACH (other, &dylibs)
        if (other->address == dylib)
            search.is_transformed = other->is_transformed;
    r = r ?: search_mappings(&search, target) ?: list_expressions(target, dylib, &after);
    if (r == 0 && (after.count != search.expressions.count ||
                   (after.count && memcmp(after.items, search.expressions.items,
                                          after.count * sizeof(*after.items)) != 0)))
        r = -EAGAIN;
    for (size_t i = 0; r == 0 && i < unconfirmed.records.count; i++)
        sink_copy(sink, &unconfirmed.records.items[i]);
    sink->skipped += r == 0 ? unconfirmed.skipped : 0;
    record_list_free(&unconfirmed.records);
    free(search.expressions.items);
    return r;
}

/* Pg_magic_func() only returns the address of a constant that says which server it is for. */
static int read_version(struct elf_file *file)
{
    AUTO_VECTOR operand_list operands = {};
    struct Pg_magic_struct magic;
    struct elf_symbol function;
    uint64_t address = 0;

    if (elf_file_symbol(file, "Pg_magic_func", &function) < 0)
        return 0;

    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, &function);

    arch_memory_operands(&code, &operands);
    /* It may take several steps to make that address. */
    VECTOR_FOREACH (operand, &operands)
        if (operand->is_fixed)
            address = operand->place;
    return address && elf_file_read(file, address, &magic, sizeof(magic)) == 0 ? magic.version : 0;
}

static int find_top_owner(struct instance *instance, const struct mapping *server,
                          const struct mapping *provider, uint64_t *ret)
{
    AUTO_HOST_FILE(provider_file);
    AUTO_HOST_FILE(server_file);
    int r = host_file_open(instance->target, provider, &provider_file);

    if (r < 0)
        return r;

    int version = read_version(provider_file.elf);

    /* The release that first called that function also added `llvm_context`. */
    if (version != KNOWN_VERSION || !elf_file_imports(provider_file.elf, "LLVMContextCreate"))
        return elf_file_error(provider_file.elf)
                   ?: refuse(&instance->note, -ENOTSUP,
                             "PostgreSQL %d: queries from before the probes have no names; they "
                             "can be listed only in recent releases of 15",
                             version / 100);
    return host_file_open(instance->target, server, &server_file)
               ?: host_file_symbol(&server_file, "TopTransactionResourceOwner", ret);
}

int postgres_rundown(struct instance *instance, const mapping_list *mappings, struct sink *sink)
{
    const struct mapping *provider = host_file_find(mappings, "llvmjit.so"),
                         *server = host_file_find(mappings, "postgres");

    if (!provider || !server)
        return -ENOENT;

    struct orc_state *state = orc_state_of(instance);
    AUTO_VECTOR dylib_list dylibs = {};
    int r = state->host_root ? 0 : find_top_owner(instance, server, provider, &state->host_root);

    r = r ?: list_dylibs(instance->target, state->host_root, &dylibs);
    VECTOR_FOREACH (dylib, &dylibs)
        r = r ?: load_dylib(instance->target, dylib->address, state->host_root, sink);
    return r;
}

/* The numbers differ with each run of a query, and mean nothing to a reader. */
void postgres_spell_method(const struct symbol *symbol, struct buffer *name)
{
    const char *numbers =
        text_after(symbol->name, "evalexpr_") ?: text_after(symbol->name, "deform_");

    if (numbers && !numbers[strspn(numbers, "0123456789_")])
        buffer_add(name, symbol->name, numbers - 1 - symbol->name);
}
