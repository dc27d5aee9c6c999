/*
 * Reads the runtime's index of its code. A tree of five levels leads to the RangeSections, each a
 * code heap or an image. A heap's "nibble map" has four bits for each bucket of 32 bytes, which say
 * whether and where a piece of code begins in it.
 */
#include "runtimes/coreclr/coreclr.h"

#define LEVELS 5
#define LEVEL_ENTRIES 256
#define COLLECTIBLE_BIT 1UL /* in the map's pointers */
#define VISITS_MAX (1024 * KIB)
#define FRAGMENTS_MAX 256 /* in one entry, which covers 128 KB */
#define HEAP_SIZE_MAX (1024 * MIB)
#define BUCKET_SIZE 32UL
#define BUCKETS_PER_WORD 8
#define CODE_ALIGNMENT 4UL
/* From .NET 10, a word whose last nibble is above this points back to a long method's start. */
#define STARTS_PER_BUCKET 8

enum {
    SECTION_COLLECTIBLE = 1,
    SECTION_CODE_HEAP = 2,
    SECTION_RANGE_LIST = 4
};

struct search {
    struct clr *clr;
    section_list *sections;
    uint64_t last; /* the section last visited; it recurs in each entry that it touches */
    size_t visits;
};

static int visit_fragment(struct search *search, uint64_t fragment)
{
    const struct coreclr_layout *layout = search->clr->layout;
    struct clr *clr = search->clr;
    uint64_t address = clr_follow(clr, fragment + layout->RangeSectionFragment.RangeSection);

    if (address == search->last)
        return 0;
    search->last = address;

    uint32_t flags = clr_follow(clr, address + layout->RangeSection.Flags);
    struct range_section section = {
        .range = {clr_follow(clr, address + layout->RangeSection.RangeBegin),
                  clr_follow(clr, address + layout->RangeSection.RangeEndOpen)},
        .collectible = flags & SECTION_COLLECTIBLE,
    };

    if (flags & SECTION_CODE_HEAP)
        section.heap = clr_follow(clr, address + layout->RangeSection.HeapList);
    else if (!(flags & SECTION_RANGE_LIST))
        section.module = clr_follow(clr, address + layout->RangeSection.R2RModule);
    if (!section.heap && !section.module)
        return 0;
    for (size_t i = search->sections->count; i--;)
        if (search->sections->items[i].range.start == section.range.start)
            return 0;
    if (search->sections->count == SECTIONS_MAX)
        return -E2BIG;
    VECTOR_PUSH(search->sections, section);
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): there are five levels. */
static int visit_level(struct search *search, uint64_t address, unsigned level)
{
    struct target *target = search->clr->instance->target;
    uint64_t entries[LEVEL_ENTRIES];
    int r = PEEK(target, address, entries);

    for (size_t i = 0; r == 0 && i < LEVEL_ENTRIES; i++) {
        for (uint64_t next = entries[i] & ~COLLECTIBLE_BIT, fragments = 0; r == 0 && next;) {
            if (++search->visits > VISITS_MAX || ++fragments > FRAGMENTS_MAX)
                return -E2BIG;
            if (level < LEVELS) {
                r = visit_level(search, next, level + 1);
                break;
            }
            r = target->error ?: visit_fragment(search, next);
            next = clr_follow(search->clr, next + search->clr->layout->RangeSectionFragment.Next) &
                   ~COLLECTIBLE_BIT;
        }
    }
    return r;
}

int heaps_list_sections(struct clr *clr, section_list *sections)
{
    bool was_caching = clr->instance->target->caching;
    uint64_t map; /* the first entry of g_dacTable, which is null until the runtime starts */

    if (PEEK(clr->instance->target, clr->instance->bias + clr->layout->g_dacTable, map))
        return -EFAULT;
    target_cache(clr->instance->target, true);

    int r = map ? visit_level(&(struct search){clr, sections}, map, 1) : 0;

    target_cache(clr->instance->target, was_caching);
    return r;
}

static int list_starts(struct clr *clr, const struct range_section *section, uint64_t from,
                       uint64_t to, address_list *starts)
{
    const uint64_t word_covers = BUCKETS_PER_WORD * BUCKET_SIZE;
    uint64_t end = clr_follow(clr, section->heap + clr->layout->CodeHeapListNode.EndAddress);
    uint64_t base = clr_follow(clr, section->heap + clr->layout->CodeHeapListNode.MapBase);
    uint64_t map = clr_follow(clr, section->heap + clr->layout->CodeHeapListNode.HeaderMap);

    if (end < base || end > section->range.end || end - base > HEAP_SIZE_MAX)
        return -EUCLEAN;
    end = MAX(MIN(end, to), base);

    uint64_t first = (MIN(MAX(from, base), end) - base) / word_covers;
    uint64_t count = howmany(end - base, word_covers) - first;
    AUTO_FREE uint32_t *words = xmalloc(count * sizeof(*words));

    if (target_read(clr->instance->target, map + first * sizeof(*words), words,
                    count * sizeof(*words)) < 0)
        return -EFAULT;
    for (uint64_t i = 0; i < count; i++) {
        for (unsigned bucket = 0; bucket < BUCKETS_PER_WORD && words[i] % 16 <= STARTS_PER_BUCKET;
             bucket++) {
            unsigned nibble = words[i] >> 4 * (BUCKETS_PER_WORD - 1 - bucket) & 15;
            uint64_t start = base + (first + i) * word_covers + bucket * BUCKET_SIZE +
                             (nibble - 1UL) * CODE_ALIGNMENT;

            if (nibble && start >= from && start < end)
                VECTOR_PUSH(starts, start);
        }
    }
    VECTOR_PUSH(starts, end);
    return 0;
}

int heaps_list_starts(struct clr *clr, const struct range_section *section, uint64_t from,
                      address_list *starts)
{
    return list_starts(clr, section, from, UINT64_MAX, starts);
}

bool heaps_has_start(struct clr *clr, const struct range_section *section, uint64_t start)
{
    AUTO_VECTOR address_list starts = {};

    return list_starts(clr, section, start, start + 1, &starts) == 0 && starts.count > 1;
}
