/*
 * Lists the methods in the code heaps, and the precompiled ones that have been called. Nothing is
 * locked, so each is checked again once it is read: one that changed has an event of its own.
 */
#include "base/clock.h"
#include "runtimes/coreclr/coreclr.h"

#define TABLE_ENTRIES_MAX (4 * MIB)
#define VERSIONS_MAX 64
#define STATE_READS_MAX 16
#define SLOTS_PER_BUCKET 4
#define STAGE_DISABLED 4
#define TABLE_TRIES 4
#define ENTRY_DELETED UINT64_MAX

/* The runtime's SHash, of pointers. An empty slot holds 0. */
struct hash_table {
    uint64_t entries;
    uint32_t size;
};

/*
 * A bucket of the runtime's HashMap. The first key of the first bucket is the number of buckets
 * after it.
 */
struct bucket {
    uint64_t keys[SLOTS_PER_BUCKET], values[SLOTS_PER_BUCKET];
};

struct pair {
    uint64_t desc, value;
};

typedef VECTOR(struct pair) pair_list;

struct walk {
    struct clr *clr;
    struct target *target;
    const struct coreclr_layout *layout;
    struct sink *sink;
    pair_list states; /* .NET 8 keeps methods' versions in a table, and not in the methods */
    unsigned state_reads;
    uint64_t began;
    struct coreclr_method method;
};

static int compare_pairs(const void *a, const void *b)
{
    return COMPARE(((const struct pair *)a)->desc, ((const struct pair *)b)->desc);
}

static uint64_t value_for(const pair_list *pairs, uint64_t desc)
{
    const struct pair *pair = VECTOR_SEARCH(pairs, &(struct pair){desc}, compare_pairs);

    return pair ? pair->value : 0;
}

static void read_table(struct walk *walk, uint64_t address, address_list *items)
{
    struct hash_table table;

    if (PEEK(walk->target, address, table) || table.size > TABLE_ENTRIES_MAX)
        return;

    AUTO_FREE uint64_t *entries = xmalloc(table.size * sizeof(*entries));

    if (target_read(walk->target, table.entries, entries, table.size * sizeof(*entries)) == 0)
        for (size_t i = 0; i < table.size; i++)
            if (entries[i] && entries[i] != ENTRY_DELETED)
                VECTOR_PUSH(items, entries[i]);
}

static void read_states(struct walk *walk)
{
    const struct coreclr_layout *layout = walk->layout;
    struct clr *clr = walk->clr;
    uint64_t variable = clr_follow(clr, clr->instance->bias + layout->g_dacTable +
                                            layout->AppDomain.m_pTheAppDomain);
    AUTO_VECTOR address_list states = {};

    walk->states.count = 0;
    target_refresh(walk->target);
    read_table(walk, clr_follow(clr, variable) + layout->AppDomain.m_methodDescVersioningStateMap,
               &states);
    VECTOR_FOREACH (state, &states)
        VECTOR_PUSH(
            &walk->states,
            (struct pair){clr_follow(clr, *state + layout->MethodDescVersioningState.m_pMethodDesc),
                          *state});
    VECTOR_SORT(&walk->states, compare_pairs);
}

/* A miss re-reads the table, which grows and is replaced as methods move up a tier. */
static uint64_t find_state(struct walk *walk, uint64_t desc)
{
    if (!value_for(&walk->states, desc) && walk->state_reads++ < STATE_READS_MAX)
        read_states(walk);
    return value_for(&walk->states, desc);
}

/*
 * Looks a method's first version up in a table of CallCountingInfos, with the runtime's own double
 * hashing. The JIT may optimize that version at once, and then counting its calls is disabled.
 */
static enum coreclr_tier look_up_counting(struct walk *walk, const struct hash_table *table,
                                          uint64_t desc)
{
    const struct coreclr_layout *layout = walk->layout;
    uint32_t hash = desc;

    if (table->size < 2)
        return TIER_0;
    /* Methods lie at even distances, so a few of them collide with thousands of others. */
    for (uint64_t i = 0; i < MIN(table->size, TABLE_ENTRIES_MAX); i++) {
        uint64_t index = (hash + i * (hash % (table->size - 1) + 1)) % table->size, info;
        struct native_code_version version;
        uint8_t stage;

        if (PEEK(walk->target, table->entries + index * sizeof(info), info))
            break;
        if (!info)
            return TIER_0;
        if (info == ENTRY_DELETED)
            continue;
        if (PEEK(walk->target, info + layout->CallCountingInfo.m_codeVersion, version) ||
            PEEK(walk->target, info + layout->CallCountingInfo.m_stage, stage))
            break;
        if (version.m_storageKind == VERSION_SYNTHETIC && version.pointer == desc)
            return stage == STAGE_DISABLED ? TIER_OPTIMIZED : TIER_0;
    }
    return TIER_UNKNOWN;
}

static enum coreclr_tier find_first_tier(struct walk *walk)
{
    const struct coreclr_layout *layout = walk->layout;
    uint64_t module = walk->method.types[0].module.address;
    uint64_t allocator = clr_follow(walk->clr, module + layout->Module.LoaderAllocator);
    uint64_t address =
        clr_follow(walk->clr, allocator + layout->LoaderAllocator.m_callCountingManager);
    struct hash_table table, after;

    for (int i = 0; i < TABLE_TRIES && PEEK(walk->target, address, table) == 0; i++) {
        enum coreclr_tier tier = look_up_counting(walk, &table, walk->method.head.desc);

        /* It is replaced as it grows. */
        if (target_read_afresh(walk->target, address, &after, sizeof(after)) == 0 &&
            after.entries == table.entries && after.size == table.size)
            return tier;
        target_refresh(walk->target);
    }
    return TIER_UNKNOWN;
}

static enum coreclr_tier find_tier(struct walk *walk)
{
    const struct coreclr_method_head *head = &walk->method.head;
    const struct coreclr_layout *layout = walk->layout;
    struct clr *clr = walk->clr;

    if (!(head->flags3 & METHOD_IS_TIERED))
        return TIER_UNTIERED;
    if (coreclr_first_code(walk->target, layout, head->desc, head->flags) == head->start)
        return find_first_tier(walk);

    uint64_t state =
        layout->version == 8
            ? find_state(walk, head->desc)
            : clr_follow(clr, clr_follow(clr, head->desc + layout->MethodDesc.CodeData) +
                                  layout->MethodDescCodeData.VersioningState);
    uint64_t node =
        clr_follow(clr, state + layout->MethodDescVersioningState.NativeCodeVersionNode);

    for (int i = 0; node && i < VERSIONS_MAX; i++) {
        if (clr_follow(clr, node + layout->NativeCodeVersionNode.NativeCode) == head->start &&
            clr_follow(clr, node + layout->NativeCodeVersionNode.MethodDesc) == head->desc)
            return coreclr_tier_of_node(walk->target, layout, node);
        node = clr_follow(clr, node + layout->NativeCodeVersionNode.Next);
    }
    return TIER_UNKNOWN;
}

static bool read_method(struct walk *walk, uint64_t desc, uint64_t start)
{
    struct coreclr_method *method = &walk->method;

    modules_trim(walk->clr);
    if (coreclr_read_method(walk->target, walk->layout, desc, method))
        return false;
    while (coreclr_step_types(walk->target, walk->layout, method))
        continue;
    for (size_t at = 0; at < method->head.signature_size; at++)
        coreclr_scan_signature(walk->target, walk->layout, method, at);
    method->head.start = start;
    return true;
}

/* A freed dynamic method keeps its header, so only the nibble map shows that it is gone. */
static bool still_begins(struct walk *walk, const struct range_section *section, uint64_t start)
{
    return !section->collectible || heaps_has_start(walk->clr, section, start);
}

static void visit_code(struct walk *walk, const struct range_section *section, uint64_t start,
                       uint64_t room)
{
    const struct coreclr_layout *layout = walk->layout;
    struct coreclr_method_head *head = &walk->method.head;
    struct clr *clr = walk->clr;

    uint64_t header = coreclr_code_header(walk->target, start);

    if (header <= STUB_HEADER_MAX) {
        if (header)
            stubs_load_fragment(clr, start, room, header, walk->sink);
        return;
    }

    uint64_t desc = clr_follow(clr, header + layout->RealCodeHeader.MethodDesc);

    if (!read_method(walk, desc, start))
        return;
    head->size = coreclr_code_size(
        clr_follow(clr, clr_follow(clr, header + layout->RealCodeHeader.GCInfo)), layout->version);
    head->tier = find_tier(walk);
    /*
     * Such code is probably new. Backdate the record, so that its event, which has the tier, wins.
     */
    if (head->tier == TIER_UNKNOWN)
        walk->sink->time = walk->began;
    coreclr_read_bounds(walk->target, layout, &walk->method);
    if (head->size <= room && still_begins(walk, section, start) &&
        coreclr_code_header(walk->target, start) == header &&
        clr_follow(clr, header + layout->RealCodeHeader.MethodDesc) == desc)
        coreclr_load(clr, &walk->method, walk->sink);
}

static bool may_go_on(const struct walk *walk)
{
    return !walk->target->error && !sink_is_full(walk->sink);
}

static int walk_heap(struct walk *walk, const struct range_section *section)
{
    AUTO_VECTOR address_list starts = {};
    int r = heaps_list_starts(walk->clr, section, 0, &starts);

    /* Where code is never freed, a page that was read a moment ago is as good as a fresh one. */
    sink_stamp(walk->sink);
    walk->clr->listed_at = walk->sink->time;
    target_cache(walk->target, !section->collectible);
    for (size_t i = 0; i + 1 < starts.count && may_go_on(walk); i++) {
        uint64_t stamp = walk->sink->time;

        visit_code(walk, section, starts.items[i], starts.items[i + 1] - starts.items[i]);
        walk->sink->time = section->collectible ? clock_now() : stamp;
    }
    target_cache(walk->target, false);
    return section->collectible ? 0 : r; /* it may just have been unloaded */
}

/* The runtime enters a precompiled method in this map before it first runs, for stack walks. */
static int list_called(struct walk *walk, const struct range_section *section, pair_list *methods)
{
    const struct coreclr_layout *layout = walk->layout;
    struct clr *clr = walk->clr;
    uint64_t info = clr_follow(clr, section->module + layout->Module.ReadyToRunInfo);
    uint64_t map = clr_follow(clr, info + layout->ReadyToRunInfo.CompositeInfo) +
                   layout->ReadyToRunInfo.EntryPointToMethodDescMap;
    uint64_t address = clr_follow(clr, map + layout->HashMap.Buckets),
             count = clr_follow(clr, address);

    if (count > TABLE_ENTRIES_MAX / SLOTS_PER_BUCKET)
        return -EUCLEAN;

    AUTO_FREE struct bucket *buckets = xmalloc(count * sizeof(*buckets));

    /* The map is replaced as it grows, and the old one freed. */
    if (target_read(walk->target, address + sizeof(*buckets), buckets, count * sizeof(*buckets)) <
            0 ||
        clr_follow(clr, map + layout->HashMap.Buckets) != address)
        return -EAGAIN;
    for (size_t i = 0; i < count * SLOTS_PER_BUCKET; i++) {
        const struct bucket *bucket = &buckets[i / SLOTS_PER_BUCKET];
        uint64_t start = bucket->keys[i % SLOTS_PER_BUCKET];

        /* A value is a pointer shifted right by one bit, with a flag in the top bit. */
        if (start >= section->range.start && start < section->range.end)
            VECTOR_PUSH(methods, (struct pair){bucket->values[i % SLOTS_PER_BUCKET] << 1, start});
    }
    return 0;
}

static int walk_image(struct walk *walk, const struct range_section *section)
{
    struct clr *clr = walk->clr;
    struct coreclr_module_id id = coreclr_identify(walk->target, walk->layout, section->module);
    AUTO_VECTOR pair_list methods = {};
    int r = list_called(walk, section, &methods);
    struct module *module = modules_find(clr, id);
    size_t loaded = 0;

    /* The map only ever grows. */
    if (r < 0 || (module && module->listed == methods.count))
        return r;
    /* Neighbours share their pages, and a method does not change once it is in the map. */
    VECTOR_SORT(&methods, compare_pairs);
    target_cache(walk->target, true);
    sink_stamp(walk->sink);
    clr->listed_at = walk->sink->time;
    VECTOR_FOREACH (method, &methods) {
        if (!may_go_on(walk) || !read_method(walk, method->desc, method->value))
            continue;
        walk->method.head.tier = TIER_PRECOMPILED;
        coreclr_load(clr, &walk->method, walk->sink);
        loaded++;
    }
    target_cache(walk->target, false);
    if ((module = modules_find(clr, id)))
        module->listed = loaded;
    return 0;
}

static int walk_sections(struct clr *clr, bool heaps, struct sink *sink)
{
    AUTO_FREE struct walk *walk = NEW(struct walk);
    AUTO_VECTOR section_list sections = {};
    int r = heaps_list_sections(clr, &sections);

    if (r < 0)
        return r;
    walk->clr = clr;
    walk->target = clr->instance->target;
    walk->layout = clr->layout;
    walk->sink = sink;
    walk->began = sink->time;
    VECTOR_FOREACH (section, &sections) {
        if (!may_go_on(walk) || heaps != (section->heap != 0))
            continue;

        int walked = heaps ? walk_heap(walk, section) : walk_image(walk, section);

        r = r ?: walked;
    }
    free(walk->states.items);
    line_cache_clear(&clr->line_files); /* events will need few of them again */
    return r;
}

int coreclr_rundown(struct instance *instance, struct sink *sink)
{
    struct clr *clr = clr_of(instance);

    /* A gap may have withdrawn any name. */
    clr->blocks.count = 0;
    VECTOR_FOREACH (module, &clr->modules)
        (*module)->listed = (*module)->announced = false;
    line_cache_clear(&clr->line_files); /* a PDB may have been put in place since */
    stubs_walk_mappings(clr, true, sink);
    return walk_sections(clr, true, sink);
}

int coreclr_rundown_precompiled(struct instance *instance, struct sink *sink)
{
    struct clr *clr = clr_of(instance);

    if (clr->layout->version < 10)
        stubs_scan_heaps(clr, sink);
    return walk_sections(clr, false, sink);
}
