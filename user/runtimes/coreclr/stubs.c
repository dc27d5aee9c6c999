/*
 * Names the runtime's stubs. Most are a few bytes in a block of their kind, and take the name of
 * that block, as in .NET 10. A stub that the runtime reports inside a block is dropped, since it
 * would evict the name of all its neighbours.
 */
#include "base/clock.h"
#include "base/text.h"
#include "runtimes/coreclr/coreclr.h"

#define BLOCKS_MAX 4096
#define FRAGMENT_BLOCK_SIZE 1024UL
#define SCAN_PERIOD (5 * MILLISECOND)
#define BLOCK_TYPE "ReportStubBlock"
#define DOUBLE_MAPPER "/memfd:doublemapper"

static const struct code_class stub_class = {"coreclr", "", KIND_STUB};

static const char *const page_kinds[PAGE_KINDS] = {
    [PAGE_COUNTING] = "CallCountingStub",
    [PAGE_FIXUP] = "FixupPrecode",
    [PAGE_PRECODE] = "StubPrecode",
};

/* The kinds of stub block in a code heap, by the number that stands in place of their header. */
static const char *const fragment_kinds[STUB_HEADER_MAX + 1] = {
    [1] = "JumpStub",  [3] = "DynamicHelper", [6] = "VSD_DispatchStub",
    "VSD_ResolveStub", "VSD_LookupStub",      "VSD_VTableStub",
};

static void load(uint64_t start, uint64_t size, const char *type, const char *owner,
                 struct sink *sink)
{
    AUTO_FREE char *name = xprintf("stub %s<%s>", type, owner);

    sink_load(
        sink, start, size,
        &(struct symbol_parts){.class = &stub_class, .name = name, .name_length = strlen(name)});
}

static bool is_in_block(const struct clr *clr, uint64_t start, uint64_t size)
{
    VECTOR_FOREACH (block, &clr->blocks)
        if (start >= block->start && start + size <= block->end)
            return true;
    return false;
}

void stubs_forget_blocks(struct clr *clr, uint64_t start, uint64_t size)
{
    for (size_t i = clr->blocks.count; i--;)
        if (start < clr->blocks.items[i].end && start + size > clr->blocks.items[i].start)
            clr->blocks.items[i] = clr->blocks.items[--clr->blocks.count];
}

void stubs_load_block(struct clr *clr, uint64_t start, uint64_t size, const char *kind,
                      struct sink *sink)
{
    struct code_range range = {start, start + size};

    stubs_forget_blocks(clr, start, size);
    if (clr->blocks.count < BLOCKS_MAX)
        VECTOR_PUSH(&clr->blocks, range);
    else
        clr->blocks.items[start / FRAGMENT_BLOCK_SIZE % BLOCKS_MAX] = range;
    load(start, size, BLOCK_TYPE, kind, sink);
}

void stubs_load_fragment(struct clr *clr, uint64_t start, uint64_t room, uint64_t header,
                         struct sink *sink)
{
    stubs_load_block(clr, start, MIN(room, FRAGMENT_BLOCK_SIZE),
                     fragment_kinds[header] ?: "Unknown", sink);
}

static const char *text_of(struct clr *clr, char *text, size_t size, uint64_t address)
{
    if (!text[0] && peek_string(clr->instance->target, address, text, size) < 0)
        return "?";
    text[size - 1] = '\0';
    return text;
}

void stubs_decode(struct clr *clr, const struct event *event, struct sink *sink)
{
    struct coreclr_stub stub;

    if (event->size != sizeof(stub))
        return;
    memcpy(&stub, event->payload, sizeof(stub));
    if (event->site != CORECLR_STUB) {
        /*
         * .NET 10 has reported a block around each precode page, unless that was before the probes.
         */
        if (clr->layout->version < 10 || event->site == CORECLR_COUNTING_PAGE ||
            !is_in_block(clr, stub.start, stub.size))
            stubs_load_block(clr, stub.start, stub.size,
                             page_kinds[event->site - CORECLR_COUNTING_PAGE], sink);
        return;
    }

    const char *type = text_of(clr, stub.type, sizeof(stub.type), stub.type_address);
    const char *owner = text_of(clr, stub.owner, sizeof(stub.owner), stub.owner_address);

    /* The runtime reports these at the temporary writable mapping, and not where they run. */
    if (text_equal(owner, "DynamicHelper") && !text_equal(type, BLOCK_TYPE))
        return;
    /* Only the start is looked up, since .NET 8 gives one size for precodes in several pages. */
    if (text_equal(type, BLOCK_TYPE))
        stubs_load_block(clr, stub.start, stub.size, owner, sink);
    else if (!is_in_block(clr, stub.start, 1))
        load(stub.start, stub.size, type, owner, sink);
}

static const char *kind_of_mapping(struct clr *clr, const struct mapping *mapping)
{
    uint8_t code[STUB_TEMPLATE_SIZE];

    if (PEEK(clr->instance->target, mapping->start, code))
        return NULL;
    for (enum stub_page page = 0; page < PAGE_KINDS; page++)
        if (memcmp(code, coreclr_stub_templates[page], sizeof(code)) == 0)
            return page_kinds[page];
    /* Anonymous memory could be another compiler's. */
    return mapping->path[0] ? "Unknown" : NULL;
}

static bool touches_heap(const section_list *sections, const struct mapping *mapping)
{
    VECTOR_FOREACH (section, sections)
        if (section->heap && mapping->start < section->range.end &&
            mapping->end > section->range.start)
            return true;
    return false;
}

void stubs_walk_mappings(struct clr *clr, bool all, struct sink *sink)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    AUTO_VECTOR section_list sections = {};
    struct target *target = clr->instance->target;

    /* Mappings are read first, so that a heap made meanwhile is not mistaken for stubs. */
    if (target_mappings(target, &mappings) < 0 || (all && heaps_list_sections(clr, &sections) < 0))
        return;
    VECTOR_FOREACH (mapping, &mappings) {
        bool doubled = text_after(mapping->path, DOUBLE_MAPPER);
        uint64_t size = mapping->end - mapping->start;
        const char *kind;

        if (!mapping->executable || !(doubled || !mapping->path[0]) || target->error)
            continue;
        /* The first thing that the runtime allocates is a copy of its write barriers. */
        if (doubled && mapping->offset == 0)
            load(mapping->start, size, "InitThreadManagerPerfMapData", "JIT_CopiedWriteBarriers",
                 sink);
        else if (all && !is_in_block(clr, mapping->start, size) &&
                 !touches_heap(&sections, mapping) && (kind = kind_of_mapping(clr, mapping)))
            stubs_load_block(clr, mapping->start, size, kind, sink);
    }
}

static struct code_range *progress_in(struct clr *clr, uint64_t heap_start)
{
    VECTOR_FOREACH (range, &clr->scanned)
        if (range->start == heap_start)
            return range;
    return clr->scanned.count < SECTIONS_MAX
               ? VECTOR_PUSH(&clr->scanned, (struct code_range){heap_start, heap_start})
               : NULL;
}

void stubs_scan_heaps(struct clr *clr, struct sink *sink)
{
    AUTO_VECTOR section_list sections = {};
    uint64_t began = clock_now();

    /* A scan covers the events that are waiting behind this one too. */
    if (sink->time < clr->next_scan)
        return;
    if (!clr->next_scan)
        stubs_walk_mappings(clr, false, sink);
    heaps_list_sections(clr, &sections);
    /* Only in heaps that never free code is what is there now also true of the event's time. */
    VECTOR_FOREACH (section, &sections) {
        struct code_range *done =
            section->heap && !section->collectible ? progress_in(clr, section->range.start) : NULL;
        AUTO_VECTOR address_list starts = {};

        if (!done || heaps_list_starts(clr, section, done->end, &starts) < 0)
            continue;
        for (size_t i = 0; i + 1 < starts.count; i++) {
            uint64_t start = starts.items[i],
                     header = coreclr_code_header(clr->instance->target, start);

            if (header && header <= STUB_HEADER_MAX)
                stubs_load_fragment(clr, start, starts.items[i + 1] - start, header, sink);
            done->end = start + 1;
        }
    }
    /* Scans of a process with very many heaps may take a tenth of a worker's time at most. */
    clr->next_scan = began + MAX(SCAN_PERIOD, 10 * (clock_now() - began));
}
