#include "profile/sources/recording.h"

#include "formats/perf_order.h"
#include "journal/batch.h"

#define ATTACHED_MAX (64 * MIB)

static struct mapping_change follow_mapping(struct address_spaces *spaces,
                                            const struct perf_mapping *mapping)
{
    struct region region = {mapping->start, mapping->start + mapping->size, mapping->offset};

    if (mapping->executable)
        region.object =
            address_spaces_object(spaces, mapping->pid, mapping->path, mapping->inode, mapping->id);
    address_spaces_map(spaces, mapping->pid, region);
    return (struct mapping_change){mapping->pid, mapping->start, mapping->size};
}

static struct mapping_change follow_fork(struct sample_stream *stream,
                                         const struct perf_task_record *fork)
{
    /* perf makes such a record up for each task that was there before it. */
    bool is_made_up = fork->header.misc & PERF_RECORD_MISC_FORK_EXEC;

    if (!is_made_up)
        task_table_fork(&stream->tasks, fork->tid, fork->parent_pid, fork->parent_tid);
    if (fork->pid == fork->parent_pid || fork->pid != fork->tid)
        return (struct mapping_change){};
    address_spaces_reset(&stream->spaces, fork->pid, is_made_up ? 0 : fork->parent_pid);
    return (struct mapping_change){fork->pid, 0, UINT64_MAX};
}

static struct mapping_change follow_command(struct sample_stream *stream,
                                            const struct perf_comm_record *comm)
{
    task_table_set_name(&stream->tasks, comm->tid, comm->name,
                        strnlen(comm->name, comm->header.size - sizeof(*comm)));
    if (!(comm->header.misc & PERF_RECORD_MISC_COMM_EXEC))
        return (struct mapping_change){};
    address_spaces_reset(&stream->spaces, comm->pid, 0);
    return (struct mapping_change){comm->pid, 0, UINT64_MAX};
}

struct mapping_change recording_follow(struct sample_stream *stream,
                                       const struct perf_event_header *record)
{
    const struct perf_note *note = perf_parse_note(record);
    struct perf_mapping mapping;

    if (note && note->kind == NOTE_CONTAINER)
        task_table_set_container(&stream->tasks, note->tid, note->text);
    if (note && note->kind == NOTE_THREAD_NAME)
        task_table_set_whole_name(&stream->tasks, note->tid, note->text);
    if (perf_parse_mapping(record, &mapping))
        return follow_mapping(&stream->spaces, &mapping);
    if (stream->sources.provenance == FROM_THIS_BOOT && perf_parse_kernel_mapping(record, &mapping))
        kernel_names_add_region(&stream->kernel, mapping.path, mapping.start);
    stream->lost += perf_record_loss(record);
    if (record->type == PERF_RECORD_FORK && record->size >= sizeof(struct perf_task_record))
        return follow_fork(stream, (const void *)record);
    if (record->type == PERF_RECORD_COMM && record->size > sizeof(struct perf_comm_record))
        return follow_command(stream, (const void *)record);
    return (struct mapping_change){};
}

/* Parts perf's chain into the kernel's and the user's. Returns whether that is marked as cut. */
static bool take_chain(struct playback *playback, const struct perf_sample *sample)
{
    address_list *chain = &playback->chain, *callers = &playback->kernel_callers;
    bool user = perf_is_from_user(sample->record);
    struct cursor words =
        sample->wait_chain.left
            ? sample->wait_chain
            : (struct cursor){(const char *)sample->chain, sample->chain_length * sizeof(uint64_t)};

    chain->count = callers->count = 0;
    for (size_t i = 0; words.left; i++) {
        uint64_t address;

        memcpy(&address, cursor_take(&words, sizeof(address)), sizeof(address));

        uint64_t marks = address & -OUTLINE_BIT;

        if (address >= PERF_CONTEXT_MAX)
            user = address == PERF_CONTEXT_USER;
        else if (user && marks != STAND_IN_BIT)
            VECTOR_PUSH(chain, marks == OUTLINE_BIT ? address - marks : address);
        else if (!user && i > 1) /* past the context's mark, and the sampled instruction */
            VECTOR_PUSH(callers, address);
    }

    bool cut = chain->count && chain->items[chain->count - 1] == CUT_ADDRESS;

    chain->count -= cut;
    return cut;
}

static void load_functions(struct table *functions, struct cursor batches)
{
    CLEANUP(record_list_free) record_list loads = {};

    while (batches.left && batch_decode(&batches, &loads) == 0)
        continue;
    VECTOR_FOREACH (load, &loads) {
        table_apply(functions, &(struct record){0, load->start, load->size, .op = RECORD_WITHDRAW});
        table_apply(functions, load);
    }
}

static int add_sample(struct playback *playback, const struct perf_sample *sample)
{
    struct record_listener *listener = playback->listener;
    struct buffer *attached = playback->attached, *frames = &attached[ATTACHMENT_FRAMES];
    struct cursor stack =
        sample->stack.left ? sample->stack : buffer_cursor(&attached[ATTACHMENT_STACK]);
    struct raw_sample raw = {
        .sample = {sample->time, sample->pid, sample->tid,
                   sample->event - playback->data->events.items, MAX(sample->period, 1),
                   take_chain(playback, sample)},
        .in_kernel = !perf_is_from_user(sample->record) && !sample->wait_chain.left,
        .is_undated = sample->time >= PERF_TIME_UNDATED,
        .address = sample->ip,
        .registers.interrupted = true,
    };

    raw.chain = playback->chain;
    raw.kernel_callers = playback->kernel_callers;
    load_functions(&playback->stream->symbolizer.heap_functions,
                   buffer_cursor(&attached[ATTACHMENT_FUNCTION]));
    if (sample->chain && sample->registers && stack.left && !(listener && listener->keeps_stacks)) {
        arch_take_registers(sample->event->attr.sample_regs_user, sample->registers,
                            raw.registers.registers);
        raw.stack = (struct stack_copy){raw.registers.registers[REGISTER_SP], stack};
        /* The sampler's copy begins at a whole word. */
        raw.stack.start -= sample->stack.left ? 0 : raw.stack.start % sizeof(uint64_t);
        raw.frozen = buffer_cursor(&attached[ATTACHMENT_FROZEN]);
        raw.interpreted = (interpreted_frame_list){(void *)frames->data,
                                                   frames->size / sizeof(struct interpreted_frame)};
    }
    for (size_t i = 0; i < ATTACHMENT_KINDS; i++)
        attached[i].size = 0;
    if (listener)
        listener->current = sample;
    return sample_stream_add(playback->stream, &raw);
}

static int pass_on(struct playback *playback, const struct perf_event_header *record)
{
    struct mapping_change change = recording_follow(playback->stream, record);

    if (playback->notes.runtimes) {
        found_runtimes_follow(&playback->runtimes, record);
        task_notes_follow(&playback->notes, record);
    }
    return playback->listener ? playback->listener->pass(playback->listener, record, &change) : 0;
}

/* perf's own recordings have no notes, but their processes may still be there to be asked. */
static int add_notes(struct playback *playback, const struct perf_sample *sample)
{
    AUTO_BUFFER struct buffer notes = {};
    int r = 0;

    if (playback->notes.runtimes)
        task_notes_add(&playback->notes, &playback->data->events.items->attr,
                       (struct perf_origin){sample->pid, sample->tid, sample->time},
                       task_table_get(&playback->stream->tasks, sample->pid, sample->tid)->name,
                       &notes);
    for (size_t at = 0; r == 0 && at < notes.size;) {
        const struct perf_event_header *note = (const void *)(notes.data + at);

        r = pass_on(playback, note);
        at += note->size;
    }
    return r;
}

static void mend_sample(struct playback *playback, struct perf_sample *sample)
{
    const struct address_spaces *spaces = &playback->stream->spaces;

    if (perf_sample_is_deferred(sample))
        perf_parse_sample(
            playback->data,
            deferred_chains_join(&playback->deferred, playback->data, sample, CUT_ADDRESS), sample);
    /* perf 7.2 writes the two ids of a long wait in the other order than those of short ones. */
    if (sample->wait_chain.left && !address_spaces_find(spaces, sample->pid, sample->ip) &&
        address_spaces_find(spaces, sample->tid, sample->ip))
        SWAP(sample->pid, sample->tid);
}

int playback_add(struct playback *playback, const struct perf_event_header *record)
{
    const struct perf_attachment *attachment = perf_parse_attachment(record);
    struct perf_sample sample;

    if (perf_parse_sample(playback->data, record, &sample)) {
        mend_sample(playback, &sample);
        return add_notes(playback, &sample) ?: add_sample(playback, &sample);
    }
    if (record->type == PERF_RECORD_DEFERRED_CHAIN) /* It is now in its samples. */
        return 0;
    if (attachment) {
        if (attachment->kind < ATTACHMENT_KINDS &&
            playback->attached[attachment->kind].size < ATTACHED_MAX)
            buffer_add(&playback->attached[attachment->kind], attachment->data, attachment->size);
        return 0;
    }
    return pass_on(playback, record);
}

void playback_free(struct playback *playback)
{
    deferred_chains_free(&playback->deferred);
    task_notes_free(&playback->notes);
    found_runtimes_free(&playback->runtimes);
    free(playback->chain.items);
    free(playback->kernel_callers.items);
    for (size_t i = 0; i < ATTACHMENT_KINDS; i++)
        buffer_free(&playback->attached[i]);
}

static int visit(const struct perf_event_header *record, void *context)
{
    struct playback *playback = context;

    progress_show(playback->progress, playback->data->position, playback->data->end);
    return playback_add(playback, record);
}

int recording_play(struct perf_data *data, struct sample_stream *stream,
                   struct record_listener *listener, struct progress *progress,
                   struct reason *reason)
{
    CLEANUP(playback_free) struct playback playback = {data, stream, listener, progress};

    stream->natives.foreign = stream->sources.provenance == FROM_OTHER_MACHINE ? data : NULL;
    playback.notes.runtimes =
        stream->sources.provenance == FROM_THIS_BOOT ? &playback.runtimes : NULL;

    int r = perf_order_walk(data, visit, &playback, reason);

    progress_hide(progress);
    if (r == 0 && stream->lost)
        log_message("%lu samples were lost while recording, as they came faster than they could be "
                    "written; a lower -F helps",
                    stream->lost);
    return r;
}
