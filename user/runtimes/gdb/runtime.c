/* Any JIT that registers its code with GDB: a list of small object files, with their symbols. */
#include <uthash.h>

#include "base/text.h"
#include "binary/demangle.h"
#include "runtimes/call_frames.h"
#include "runtimes/runtime.h"

#include "bpf/runtimes/gdb/interface.h"
#include "runtimes/gdb/erlang.h"
#include "runtimes/gdb/gdb.skel.h"

#define ENTRIES_MAX MIB
#define RUNS_MAX 4
#define PADDING_MAX 64 /* between two functions of one run */

static const struct code_class function_class = {"gdb", "", KIND_FUNCTION};

/*
 * Where an entry's code is, as runs of adjacent functions, since the event that unregisters it does
 * not say. instance->state is a hash table of these.
 */
struct registered {
    uint64_t entry;
    struct run {
        uint64_t start, end;
    } runs[RUNS_MAX];
    UT_hash_handle hh;
};

static int inspect(struct elf_file *file, struct build *build)
{
    struct gdb_layout *layout = (void *)build->layout;
    struct elf_symbol hook, descriptor = {}, symbol;
    int r = elf_file_symbol(file, "__jit_debug_register_code", &hook)
                ?: elf_file_symbol(file, "__jit_debug_descriptor", &descriptor);

    if (r == -ENOTUNIQ)
        return refuse(&build->refusal, r, "it holds several copies of GDB's JIT interface");
    if (r < 0)
        return r;
    layout->descriptor = descriptor.address;
    layout->is_erlang = elf_file_symbol(file, "_Z27beamasm_metadata_early_initv", &symbol) == 0;
    if (layout->is_erlang)
        reason_set(&build->advice,
                   "perf ignores maps for Erlang's code, which lies in a memfd: use "
                   "`jitsym record`, or `jitsym inject` after `perf record`");
    return build_probe_entry(build, file, &hook, 0);
}

/* With a sink, it also unloads the entry's code. */
static void forget(struct instance *instance, uint64_t entry, struct sink *sink)
{
    struct registered *all = instance->state, *found;

    HASH_FIND(hh, all, &entry, sizeof(entry), found);
    if (!found)
        return;
    for (size_t i = 0; sink && i < RUNS_MAX && found->runs[i].end; i++)
        sink_unload(sink, found->runs[i].start, found->runs[i].end - found->runs[i].start);
    HASH_DEL(all, found);
    instance->state = all;
    free(found);
}

static void remember(struct instance *instance, uint64_t entry, struct object_functions *functions)
{
    forget(instance, entry, NULL);

    struct registered *all = instance->state;

    if (HASH_COUNT(all) == ENTRIES_MAX || functions->list.count == 0)
        return;

    struct registered *new = NEW(struct registered);
    struct run *run = new->runs;

    VECTOR_FOREACH (function, &functions->list) {
        if (run->end && function->start > run->end + PADDING_MAX && ++run == new->runs + RUNS_MAX)
            break;
        *run = (struct run){run->start ?: function->start,
                            MAX(run->end, function->start + function->size)};
    }
    new->entry = entry;
    HASH_ADD(hh, all, entry, sizeof(entry), new);
    instance->state = all;
}

static int list(const struct instance *instance, struct object *object,
                struct object_functions *ret)
{
    const struct gdb_layout *layout = (const void *)instance->build->layout;

    return layout->is_erlang ? erlang_list_functions(object, ret)
                             : object_list_functions(object, false, ret);
}

static void load(struct instance *instance, uint64_t entry, struct object *object,
                 struct object_functions *functions, struct sink *sink)
{
    object_read_call_frames(object, functions);
    VECTOR_FOREACH (function, &functions->list)
        object_function_load(function, &function_class, sink);
    remember(instance, entry, functions);
}

static void decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    CLEANUP(object_functions_free) struct object_functions functions = {};
    const struct object_copy *copy = (const void *)event->payload;
    struct object object;
    bool whole = object_from_event(instance->target, event, &object);

    if (whole && copy->event == JIT_UNREGISTER_FN)
        forget(instance, copy->key, sink);
    else if (whole && list(instance, &object, &functions) == 0 && object_held(&object))
        load(instance, copy->key, &object, &functions, sink);
    else
        sink_skip(sink, 0, 0);
}

/* Whether the list still leads to the entry, as it was read. */
static bool is_linked(struct target *target, uint64_t first, uint64_t address,
                      const struct jit_code_entry *entry)
{
    struct jit_code_entry now;
    uint64_t link;

    return PEEK(target, address, now) == 0 && now.symfile_addr == entry->symfile_addr &&
           now.symfile_size == entry->symfile_size &&
           PEEK(target, now.prev_entry ?: first, link) == 0 && link == address;
}

static int rundown(struct instance *instance, struct sink *sink)
{
    const struct gdb_layout *layout = (const void *)instance->build->layout;
    uint64_t first =
                 instance->bias + layout->descriptor + offsetof(struct jit_descriptor, first_entry),
             address;
    struct target *target = instance->target;
    struct jit_code_entry entry;

    if (PEEK(target, first, address))
        return -EFAULT;
    for (uint64_t count = 0, head = address, previous = 0; address && !sink_is_full(sink);
         previous = address, address = entry.next_entry) {
        CLEANUP(object_functions_free) struct object_functions functions = {};

        sink_stamp(sink);
        if (++count > ENTRIES_MAX)
            return -E2BIG;
        /* With the links checked both ways, a cycle would have to come back to the head. */
        if (PEEK(target, address, entry) ||
            (previous && (entry.prev_entry != previous || address == head)))
            return -EAGAIN;

        struct object object = {target, entry.symfile_addr, entry.symfile_size};
        int r = list(instance, &object, &functions);

        if (!is_linked(target, first, address, &entry))
            return -EAGAIN;
        if (r == 0)
            load(instance, address, &object, &functions, sink);
        else
            sink_skip(sink, 0, 0);
    }
    return 0;
}

static void release(struct instance *instance)
{
    while (instance->state)
        forget(instance, ((const struct registered *)instance->state)->entry, NULL);
}

/* Numba hides a version and a hash of its options in tags, which say nothing to a reader. */
static void spell_method(const struct symbol *symbol, struct buffer *name)
{
    AUTO_FREE char *plain = demangle(symbol->name);

    for (const char *at = plain; at && *at;) {
        const char *tag = strstr(at, "[abi:"), *end = tag ? strchr(tag, ']') : NULL;

        buffer_add(name, at, end ? (size_t)(tag - at) : strlen(at));
        at = end ? end + 1 : NULL;
    }
}

const struct runtime gdb_runtime = {
    .name = "gdb",
    .aliases = "erlang",
    .yields = true,
    .bpf_object = gdb_bpf__elf_bytes,
    .inspect = inspect,
    .starts_without_code = true,
    .decode = decode,
    .rundown = rundown,
    .release = release,
    .spell_method = spell_method,
};
