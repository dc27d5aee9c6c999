#include "profile/views/perf_data_view.h"

#include "base/hash.h"
#include "formats/jitdump.h"
#include "formats/perf_maker.h"

#define MASK_SIZE_MAX MIB
#define DUMP_ADDRESS 4096 /* nothing is ever mapped this low */

/* What our records have laid over one pid's addresses. */
struct overlay {
    uint32_t pid;
    const struct process_history *history; /* of the pid's latest sample */
    struct table laid;
    const struct image *stand_ins; /* the one that is mapped at STAND_IN_BIT, or NULL */
    struct table seen_files;       /* the mappings of native files that have had a frame */
    UT_hash_handle hh;
};

static struct overlay *find_overlay(const struct perf_data_view *view, uint32_t pid)
{
    struct overlay *overlay;

    HASH_FIND(hh, view->overlays, &pid, sizeof(pid), overlay);
    return overlay;
}

static void add_mapping(struct perf_data_view *view, struct perf_mapping mapping)
{
    const struct perf_sample *sample = view->listener.current;

    mapping.pid = sample->pid;
    mapping.tid = sample->tid;
    /* perf keeps the order of records that have the same time. */
    perf_make_mapping(&view->output->input->events.items->attr, &mapping, sample->time,
                      &view->output->pending);
}

/* A NULL symbol leaves the range bare. */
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
static void lay_unnamed(struct perf_data_view *view, struct overlay *overlay, uint64_t address,
                        uint64_t end)
{
    const struct range *next = table_next(&overlay->laid, address + 1);
    uint64_t size = MIN(end - address, MASK_SIZE_MAX);

    if (next)
        size = MIN(size, next->start > address ? next->start - address : range_end(next) - address);
    lay(overlay, address, size, view->unnamed);
    add_mapping(view, (struct perf_mapping){
                          .start = address, .size = size, .offset = address, .path = UNNAMED_PATH});
}

/* Code whose start has the OUTLINE_BIT is laid by its outline. */
static void lay_code(struct perf_data_view *view, struct overlay *overlay, const struct range *code)
{
    /* Its image has the cut mark for all processes that the journal does not know. */
    static const struct process_history nobody;
    const struct range *laid = table_find(&overlay->laid, code->start);
    uint64_t offset;

    if (laid && laid->symbol == code->symbol && laid->start == code->start &&
        laid->size == code->size)
        return;

    const struct image *image =
        image_set_place(view->images, overlay->history ?: &nobody, code, &offset);

    offset += code->start & OUTLINE_BIT ? code->size : 0;
    lay(overlay, code->start, code->size, code->symbol);
    add_mapping(view, (struct perf_mapping){.start = code->start,
                                            .size = code->size,
                                            .offset = offset,
                                            .path = image->path,
                                            .id = &image->id});
}

/* perf would look for a file that has gone in vain, or find another in its place. */
static void lay_native(struct perf_data_view *view, struct overlay *overlay, uint64_t address)
{
    struct held_files *held = view->symbolizer->natives->held;
    const struct region *region =
        held ? address_spaces_find(view->symbolizer->spaces, overlay->pid, address) : NULL;

    if (!region || table_find(&overlay->seen_files, address))
        return;

    struct held_file *file = held_files_find(held, region->object);

    table_apply(&overlay->seen_files, &(struct record){.op = RECORD_LOAD,
                                                       .start = region->start,
                                                       .size = region->end - region->start,
                                                       .symbol = view->unnamed});
    if (file)
        file->sampled = true;
    if (file && file->state == HELD_GONE) {
        AUTO_FREE char *name = held_file_copy_name(file->path, file->inode);
        AUTO_FREE char *path = xprintf("%s/%s", view->images->path, name);

        add_mapping(view, (struct perf_mapping){.start = region->start,
                                                .size = region->end - region->start,
                                                .offset = region->offset,
                                                .path = path});
    }
}

static void lay_frame(struct perf_data_view *view, struct overlay *overlay,
                      const struct frame *frame)
{
    if (frame->code.symbol) {
        lay_code(view, overlay, &frame->code);
        return;
    }

    const struct range *laid = table_find(&overlay->laid, frame->address);

    if (frame->kind == FRAME_NATIVE)
        lay_native(view, overlay, frame->address);
    if (laid && laid->symbol != view->unnamed)
        lay_unnamed(view, overlay, frame->address, range_end(laid));
    else if (!laid && frame->kind == FRAME_JIT && overlay->history && overlay->history->runtime)
        lay_unnamed(
            view, overlay, frame->address,
            address_spaces_find(view->symbolizer->spaces, overlay->pid, frame->address)->end);
}

/* For an address of the record that is none of the sample's frames. */
static void lay_address(struct perf_data_view *view, struct overlay *overlay,
                        const struct sample *sample, uint64_t address)
{
    struct frame frame = symbolizer_locate(view->symbolizer, sample, address);

    lay_frame(view, overlay, &frame);
}

/*
 * perf knows only addresses. An interpreted method has no code, so it is given that of its bytecode
 * or the one by which its runtime knows it, where nothing else is executable.
 */
static uint64_t address_for_perf(const struct frame *frame)
{
    return frame->kind == FRAME_INTERPRETED ? frame->code.start + frame->offset : frame->address;
}

/* Returns the address at which perf finds it. */
static uint64_t lay_stand_in(struct perf_data_view *view, struct overlay *overlay,
                             const struct source_scope *scope)
{
    uint64_t offset;
    const struct image *image =
        image_set_place_scope(view->images, overlay->history, scope, &offset);

    /* One mapping serves for all. */
    if (overlay->stand_ins != image)
        add_mapping(view, (struct perf_mapping){.start = STAND_IN_BIT,
                                                .size = OUTLINE_BIT,
                                                .path = image->path,
                                                .id = &image->id});
    overlay->stand_ins = image;
    return STAND_IN_BIT + offset;
}

/* Adds a frame to the chain, after the functions that are inlined there. True if there are any. */
static bool add_to_chain(struct perf_data_view *view, struct overlay *overlay,
                         const struct frame *frame)
{
    const struct source_table *table =
        frame->kind == FRAME_JIT && frame->code.symbol && !view->jitdump
            ? source_cache_find(&view->symbolizer->sources, &frame->code)
            : &(struct source_table){};
    const struct source_scope *innermost = source_table_find(table, frame->offset);
    struct range outline = frame->code;

    if (!innermost || !innermost->function) {
        VECTOR_PUSH(&view->chain, address_for_perf(frame));
        return false;
    }
    SOURCE_SCOPE_FOREACH (scope, table, innermost)
        if (scope->function)
            VECTOR_PUSH(&view->chain, lay_stand_in(view, overlay, scope));
    outline.start |= OUTLINE_BIT;
    lay_code(view, overlay, &outline);
    VECTOR_PUSH(&view->chain, outline.start + frame->offset);
    return true;
}

/* The sample's record with the user's part of its chain made anew, and without its stack. */
static const struct perf_event_header *remake(struct perf_data_view *view, struct overlay *overlay,
                                              const struct sample *sample)
{
    const struct perf_sample *original = view->listener.current;
    bool changed = sample->unwound || sample->marked;
    address_list *chain = &view->chain;

    if (!original->chain)
        return original->record;
    chain->count = view->record.size = 0;
    for (size_t i = 0; i < original->chain_length && original->chain[i] != PERF_CONTEXT_USER; i++)
        VECTOR_PUSH(chain, original->chain[i]);
    VECTOR_PUSH(chain, PERF_CONTEXT_USER);
    VECTOR_FOREACH (frame, &sample->frames)
        if (frame->kind != FRAME_KERNEL && frame->kind != FRAME_INLINED)
            changed |= add_to_chain(view, overlay, frame);
    if (!changed)
        return original->record;
    if (sample->cut)
        VECTOR_PUSH(chain, CUT_ADDRESS);
    perf_remake_sample(original, address_for_perf(sample->frames.items), chain->items, chain->count,
                       &view->record);
    return (const void *)view->record.data;
}

static void lay_sample(struct perf_data_view *view, struct overlay *overlay,
                       const struct sample *sample)
{
    const struct perf_sample *original = view->listener.current;

    VECTOR_FOREACH (frame, &sample->frames)
        if (frame->kind != FRAME_KERNEL && frame->kind != FRAME_INLINED)
            lay_frame(view, overlay, frame);
    if (sample->cut)
        lay_code(view, overlay, &view->cut_mark);
    /* Under a precise event, perf's own chain begins a little past the sampled instruction. */
    if (!sample->unwound && original->chain_length > 1 && original->chain[0] == PERF_CONTEXT_USER &&
        original->chain[1] != original->ip)
        lay_address(view, overlay, sample, original->chain[1]);
    for (size_t i = 0; i < original->branch_count; i++) {
        lay_address(view, overlay, sample, original->branches[i * BRANCH_WORDS]);
        lay_address(view, overlay, sample, original->branches[i * BRANCH_WORDS + 1]);
    }
}

static void point_to_dump(struct perf_data_view *view, uint32_t pid)
{
    AUTO_FREE char *path = xprintf("%s/" JITDUMP_NAME, view->images->path, pid);

    add_mapping(view,
                (struct perf_mapping){.start = DUMP_ADDRESS, .size = DUMP_ADDRESS, .path = path});
}

static int add_sample(struct sample_view *base, const struct sample *sample)
{
    struct perf_data_view *view = CONTAINER_OF(base, struct perf_data_view, view);
    struct overlay *overlay = find_overlay(view, sample->pid);

    if (!overlay) {
        overlay = NEW(struct overlay);
        overlay->pid = sample->pid;
        HASH_ADD(hh, view->overlays, pid, sizeof(overlay->pid), overlay);
    }
    if (view->jitdump && sample->history && sample->history != overlay->history)
        point_to_dump(view, sample->pid);
    overlay->history = sample->history;
    if (!view->jitdump)
        lay_sample(view, overlay, sample);
    return perf_output_add(view->output, remake(view, overlay, sample));
}

static int pass_record(struct record_listener *listener, const struct perf_event_header *record,
                       const struct mapping_change *change)
{
    struct perf_data_view *view = CONTAINER_OF(listener, struct perf_data_view, listener);
    struct overlay *overlay = change->pid ? find_overlay(view, change->pid) : NULL;

    /* perf forgets what we had laid there. An mprotect brings such a record too. */
    if (overlay) {
        if (change->start + change->size > STAND_IN_BIT)
            overlay->stand_ins = NULL;
        lay(overlay, change->start, change->size, NULL);
        table_apply(
            &overlay->seen_files,
            &(struct record){.op = RECORD_WITHDRAW, .start = change->start, .size = change->size});
    }
    return perf_output_add(view->output, record);
}

void perf_data_view_init(struct perf_data_view *view, struct sample_stream *stream,
                         struct image_set *images, struct perf_output *output, bool jitdump)
{
    *view = (struct perf_data_view){
        .view = {add_sample},
        .listener = {pass_record, .keeps_stacks = jitdump},
        .symbolizer = &stream->symbolizer,
        .images = images,
        .output = output,
        .jitdump = jitdump,
        .unnamed = mark_new(""),
        .cut_mark = {.start = CUT_ADDRESS, .size = 1, .symbol = mark_new(CUT_NAME)},
    };
    sample_stream_add_view(stream, &view->view);
}

void perf_data_view_free(struct perf_data_view *view)
{
    HASH_FREE(view->overlays, overlay, {
        table_free(&overlay->laid);
        table_free(&overlay->seen_files);
    });
    symbol_unref(view->unnamed);
    symbol_unref(view->cut_mark.symbol);
    free(view->chain.items);
    buffer_free(&view->record);
}
