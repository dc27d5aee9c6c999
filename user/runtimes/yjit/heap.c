/*
 * YJIT keeps no list of its methods, and itself searches Ruby's heap for them. The heap's pages are
 * aligned, and each begins with a pointer to a struct that points back, so they can be found
 * without knowing the layout of the collector, which changes with each release.
 */
#include "runtimes/yjit/yjit.h"

#define HEAP_PAGE_SIZE (64 * KIB)
#define ISEQ_SLOT_SIZE 40
#define STRETCH_SIZE (64 * MIB)
#define SEARCHED_MAX (MIB * MIB) /* of address space; only what is in memory is read */
#define ISEQS_MAX (8 * MIB)

/*
 * The head of a struct heap_page. One of the words is its `start`, the address of the first slot.
 */
struct heap_page {
    uint16_t slot_size, total_slots, other_counts[2];
    uint64_t words[6];
};

static uint64_t first_slot(const struct heap_page *page, uint64_t body)
{
    for (size_t i = 0; i < ARRAY_SIZE(page->words); i++)
        if (page->words[i] > body && page->words[i] <= body + sizeof(uint64_t) + ISEQ_SLOT_SIZE)
            return page->words[i];
    return 0;
}

static void visit_page(struct target *target, uint64_t body, char *bytes, iseq_list *iseqs)
{
    struct heap_page page;
    uint64_t header, start;

    if (PEEK(target, body, header) || !header || PEEK(target, header, page) ||
        page.slot_size != ISEQ_SLOT_SIZE || !(start = first_slot(&page, body)) ||
        target_read(target, body, bytes, HEAP_PAGE_SIZE))
        return;
    for (size_t at = start - body; at + ISEQ_SLOT_SIZE <= HEAP_PAGE_SIZE; at += ISEQ_SLOT_SIZE) {
        struct rb_iseq iseq;

        memcpy(&iseq, bytes + at, sizeof(iseq));
        if ((iseq.flags & RUBY_IMEMO_MASK) == RUBY_IMEMO_ISEQ && iseq.body)
            VECTOR_PUSH(iseqs, (struct heap_iseq){body + at, iseq.body});
    }
}

static int visit_stretch(struct target *target, uint64_t start, uint64_t size, iseq_list *iseqs)
{
    size_t page_size = getpagesize();
    AUTO_FREE bool *resident = xmalloc(size / page_size);
    AUTO_FREE char *bytes = xmalloc(HEAP_PAGE_SIZE);
    int r = target_resident(target, start, size / page_size, resident);

    for (uint64_t at = 0; r == 0 && at < size; at += HEAP_PAGE_SIZE) {
        if (memchr(resident + at / page_size, true, HEAP_PAGE_SIZE / page_size))
            visit_page(target, start + at, bytes, iseqs);
        r = iseqs->count > ISEQS_MAX ? -E2BIG : target->error;
    }
    return r;
}

int yjit_list_iseqs(struct target *target, iseq_list *ret)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    int r = target_mappings(target, &mappings);
    uint64_t searched = 0;

    VECTOR_FOREACH (mapping, &mappings) {
        uint64_t end = mapping->end - mapping->end % HEAP_PAGE_SIZE;

        if (mapping->inode || !mapping->writable)
            continue;
        for (uint64_t at = roundup(mapping->start, HEAP_PAGE_SIZE); r == 0 && at < end;
             at += STRETCH_SIZE) {
            uint64_t size = MIN(end - at, STRETCH_SIZE);

            searched += size;
            r = searched > SEARCHED_MAX ? -E2BIG : visit_stretch(target, at, size, ret);
        }
    }
    return r;
}
