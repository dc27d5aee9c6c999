#include "profile/naming.h"

#include "base/clock.h"
#include "base/text.h"
#include "formats/jitdump.h"

#define MASK_SIZE_MAX MIB
/* Nothing is ever mapped this low. */
#define DUMP_ADDRESS 4096
#define CUT_ADDRESS 8192

/* What our records have laid over one pid's addresses. */
struct overlay {
    uint32_t pid;
    struct process_history *history;
    uint64_t recheck; /* when the pid may have another holder */
    struct table laid;
    UT_hash_handle hh;
};

/* Stands for memory that has been given no name. */
static struct symbol *mask(void)
{
    static const struct code_class class = {"", "", KIND_STUB};
    static struct symbol *symbol;

    return symbol = symbol ?: symbol_new(&(struct symbol_parts){.class = &class});
}

/* The outermost frame of a stack that could not be followed to its root. */
static const struct range *cut_mark(void)
{
    static const struct code_class class = {"", "", KIND_STUB};
    static struct range range = {.start = CUT_ADDRESS, .size = 1};

    range.symbol = range.symbol
                       ?: symbol_new(&(struct symbol_parts){&class, CUT_NAME,
                                                            .name_length = strlen(CUT_NAME)});
    return &range;
}

void naming_free(struct naming *naming)
{
    struct overlay *overlay, *next;

    HASH_ITER (hh, naming->overlays, overlay, next) {
        HASH_DEL(naming->overlays, overlay);
        table_free(&overlay->laid);
        free(overlay);
    }
    unwinder_free(&naming->unwinder);
    spaces_free(&naming->spaces);
    free(naming->tallies.items);
}

static struct overlay *find_overlay(const struct naming *naming, uint32_t pid)
{
    struct overlay *overlay;

    HASH_FIND(hh, naming->overlays, &pid, sizeof(pid), overlay);
    return overlay;
}

static void add_mapping(struct naming *naming, const struct perf_sample *sample,
                        struct perf_mapping mapping)
{
    mapping.pid = sample->pid;
    mapping.tid = sample->tid;
    /* perf keeps the order of records that have the same time. */
    perf_make_mapping(naming->input, &mapping, sample->time, &naming->output->pending);
}

static void point_to_dump(struct naming *naming, const struct perf_sample *sample)
{
    AUTO_FREE char *path = xprintf("%s/" JITDUMP_NAME, naming->gallery->path, sample->pid);

    add_mapping(naming, sample,
                (struct perf_mapping){.start = DUMP_ADDRESS, .size = DUMP_ADDRESS, .path = path});
}

/* With its history, if it has one, at the sample's instant. */
static struct overlay *get_overlay(struct naming *naming, const struct perf_sample *sample)
{
    uint64_t time = journal_reader_convert(naming->journal, naming->clock, sample->time);
    struct overlay *overlay = find_overlay(naming, sample->pid);

    if (!overlay) {
        overlay = NEW(struct overlay);
        overlay->pid = sample->pid;
        HASH_ADD(hh, naming->overlays, pid, sizeof(overlay->pid), overlay);
    }
    if (time >= overlay->recheck) {
        overlay->history =
            journal_reader_history(naming->journal, (pid_t)sample->pid, time, &overlay->recheck);
        if (naming->jitdump && overlay->history)
            point_to_dump(naming, sample);
    }
    if (overlay->history)
        history_advance(overlay->history, time);
    return overlay;
}

static void lay(struct overlay *overlay, uint64_t start, uint64_t size, struct symbol *symbol)
{
    struct record record = {.op = RECORD_WITHDRAW, .start = start, .size = size};

    table_apply(&overlay->laid, &record);
    record.op = RECORD_LOAD;
    record.symbol = symbol;
    if (symbol)
        table_apply(&overlay->laid, &record);
}

/* Left alone, perf would show the name that the map has now, or the last one that we laid. */
static void lay_mask(struct naming *naming, struct overlay *overlay,
                     const struct perf_sample *sample, uint64_t address, uint64_t end)
{
    const struct range *next = table_next(&overlay->laid, address + 1);
    uint64_t size = MIN(end - address, MASK_SIZE_MAX);

    if (next)
        size = MIN(size, next->start > address ? next->start - address : range_end(next) - address);
    lay(overlay, address, size, mask());
    add_mapping(naming, sample,
                (struct perf_mapping){
                    .start = address, .size = size, .offset = address, .path = UNNAMED_PATH});
}

static void lay_range(struct naming *naming, struct overlay *overlay,
                      const struct perf_sample *sample, const struct range *range)
{
    static const struct process_history
        nobody; /* whose image has the mark, for all other processes */
    const struct range *laid = table_find(&overlay->laid, range->start);
    uint64_t offset;

    if (laid && laid->symbol == range->symbol && laid->start == range->start &&
        laid->size == range->size)
        return;

    const struct image *image =
        gallery_place(naming->gallery, overlay->history ?: &nobody, range, &offset);

    lay(overlay, range->start, range->size, range->symbol);
    add_mapping(naming, sample,
                (struct perf_mapping){.start = range->start,
                                      .size = range->size,
                                      .offset = offset,
                                      .path = image->path,
                                      .id = &image->id});
}

static void name_address(struct naming *naming, struct overlay *overlay,
                         const struct perf_sample *sample, uint64_t address)
{
    const struct range *range = spaces_find_code(&naming->spaces, overlay->history, address);
    const struct range *laid = range ? NULL : table_find(&overlay->laid, address);

    if (range || address == CUT_ADDRESS) {
        lay_range(naming, overlay, sample, range ?: cut_mark());
    } else if (laid) {
        if (laid->symbol != mask())
            lay_mask(naming, overlay, sample, address, range_end(laid));
    } else if (overlay->history && overlay->history->runtime) {
        const struct region *region = spaces_find(&naming->spaces, sample->pid, address);

        if (region && region->backing->is_jit)
            lay_mask(naming, overlay, sample, address, region->end);
    }
}

static void name_chain(struct naming *naming, struct overlay *overlay,
                       const struct perf_sample *sample, const uint64_t *chain, size_t length)
{
    bool user = perf_is_from_user(sample->record);

    for (size_t i = 0; i < length; i++) {
        if (chain[i] >= PERF_CONTEXT_MAX)
            user = chain[i] == PERF_CONTEXT_USER;
        else if (user)
            name_address(naming, overlay, sample, chain[i]);
    }
}

static void count(struct naming *naming, const struct process_history *history,
                  const struct perf_sample *sample)
{
    const struct range *range = spaces_find_code(&naming->spaces, history, sample->ip);
    const struct region *region =
        range ? NULL : spaces_find(&naming->spaces, sample->pid, sample->ip);
    const char *runtime = range ? range->symbol->class->runtime : history ? history->runtime : NULL;
    struct tally *tally = NULL;

    if (!range && !(region && region->backing->is_jit))
        return;
    VECTOR_FOREACH (item, &naming->tallies)
        if (text_equal(item->runtime ?: "", runtime ?: ""))
            tally = item;
    tally = tally ?: VECTOR_PUSH(&naming->tallies, (struct tally){runtime});
    tally->samples++;
    tally->named += range != NULL;
    tally->inferred += range && range->time > history->now;
}

/* The sample with the user's part of its chain made anew. It lasts as long as `storage`. */
static struct perf_sample repair(struct naming *naming, const struct process_history *history,
                                 const struct perf_sample *sample, struct buffer *storage)
{
    const address_list *unwound = &naming->unwinder.chain;
    AUTO_VECTOR address_list chain = {};
    struct perf_sample repaired = *sample;

    naming->unwinder.spaces = &naming->spaces;
    naming->unwinder.natives.recorded = clock_from_timespec(naming->input->modified);
    naming->unwinder.state_directory = naming->journal->state_directory;

    bool whole = unwinder_run(&naming->unwinder, history, sample);

    for (size_t i = 0; i < sample->chain_length && sample->chain[i] != PERF_CONTEXT_USER; i++)
        VECTOR_PUSH(&chain, sample->chain[i]);
    VECTOR_PUSH(&chain, PERF_CONTEXT_USER);
    VECTOR_FOREACH (address, unwound)
        VECTOR_PUSH(&chain, *address);
    if (!whole)
        VECTOR_PUSH(&chain, CUT_ADDRESS);
    naming->stacks++;
    naming->cut_stacks += !whole;

    /* The leaf becomes the interpreted method, where the interpreter itself was interrupted. */
    const struct range *leaf = history ? history_find(history, unwound->items[0]) : NULL;
    bool interpreted =
        leaf && leaf->symbol->class->kind == KIND_INTERPRETED && perf_is_from_user(sample->record);

    perf_remake_sample(sample, interpreted ? leaf->start : sample->ip, chain.items, chain.count,
                       storage);
    perf_parse_sample(naming->input, (const void *)storage->data, &repaired);
    return repaired;
}

static int add_sample(struct naming *naming, struct perf_sample sample)
{
    struct overlay *overlay = get_overlay(naming, &sample);
    AUTO_BUFFER struct buffer storage = {};

    if (unwinder_can_serve(&sample) && !naming->jitdump)
        sample = repair(naming, overlay->history, &sample, &storage);
    if (perf_is_from_user(sample.record))
        count(naming, overlay->history, &sample);
    if (!naming->jitdump) {
        name_chain(naming, overlay, &sample, &sample.ip, 1);
        name_chain(naming, overlay, &sample, sample.chain, sample.chain_length);
        for (size_t i = 0; i < sample.branch_count; i++) {
            name_address(naming, overlay, &sample, sample.branches[i * BRANCH_WORDS]);
            name_address(naming, overlay, &sample, sample.branches[i * BRANCH_WORDS + 1]);
        }
    }
    return perf_output_add(naming->output, sample.record);
}

int naming_add(struct naming *naming, const struct perf_event_header *record)
{
    struct space_change change = spaces_follow(&naming->spaces, record);
    struct overlay *overlay = change.pid ? find_overlay(naming, change.pid) : NULL;
    struct perf_sample sample;

    /* An mprotect brings such a record too. */
    if (overlay)
        lay(overlay, change.start, change.size, NULL);
    if (perf_parse_sample(naming->input, record, &sample))
        return add_sample(naming, sample);
    return perf_output_add(naming->output, record);
}
