#include "profile/sources/recording.h"

#include "formats/perf_order.h"

struct playback {
    const struct perf_data *data;
    struct sample_stream *stream;
    struct record_listener *listener;
    struct progress *progress;
    address_list chain;
};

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
    if (fork->pid == fork->parent_pid || fork->pid != fork->tid)
        return (struct mapping_change){};
    /* perf makes such a record up for each process that was there before it. */
    if (fork->header.misc & PERF_RECORD_MISC_FORK_EXEC)
        address_spaces_reset(&stream->spaces, fork->pid, 0);
    else
        sample_stream_fork(stream, fork->pid, fork->parent_pid);
    return (struct mapping_change){fork->pid, 0, UINT64_MAX};
}

static struct mapping_change follow_command(struct sample_stream *stream,
                                            const struct perf_comm_record *comm)
{
    if (comm->pid == comm->tid)
        sample_stream_set_command(stream, comm->pid, comm->name,
                                  strnlen(comm->name, comm->header.size - sizeof(*comm)));
    if (!(comm->header.misc & PERF_RECORD_MISC_COMM_EXEC))
        return (struct mapping_change){};
    address_spaces_reset(&stream->spaces, comm->pid, 0);
    return (struct mapping_change){comm->pid, 0, UINT64_MAX};
}

struct mapping_change recording_follow(struct sample_stream *stream,
                                       const struct perf_event_header *record)
{
    struct perf_mapping mapping;

    if (perf_parse_mapping(record, &mapping))
        return follow_mapping(&stream->spaces, &mapping);
    if (record->type == PERF_RECORD_FORK && record->size >= sizeof(struct perf_task_record))
        return follow_fork(stream, (const void *)record);
    if (record->type == PERF_RECORD_COMM && record->size > sizeof(struct perf_comm_record))
        return follow_command(stream, (const void *)record);
    return (struct mapping_change){};
}

/* Takes the user's part of perf's chain. Returns whether an injection marked it as cut. */
static bool take_chain(const struct perf_sample *sample, address_list *chain)
{
    bool user = perf_is_from_user(sample->record);

    chain->count = 0;
    for (size_t i = 0; i < sample->chain_length; i++) {
        uint64_t address = sample->chain[i], marks = address & -OUTLINE_BIT;

        if (address >= PERF_CONTEXT_MAX)
            user = address == PERF_CONTEXT_USER;
        else if (user && marks != STAND_IN_BIT)
            VECTOR_PUSH(chain, marks == OUTLINE_BIT ? address - marks : address);
    }

    bool cut = chain->count && chain->items[chain->count - 1] == CUT_ADDRESS;

    chain->count -= cut;
    return cut;
}

static int add_sample(struct playback *playback, const struct perf_sample *sample)
{
    struct record_listener *listener = playback->listener;
    struct raw_sample raw = {
        .sample = {sample->time, sample->pid, sample->tid,
                   sample->event - playback->data->events.items, MAX(sample->period, 1),
                   take_chain(sample, &playback->chain)},
        .in_kernel = !perf_is_from_user(sample->record),
        .address = sample->ip,
        .registers.interrupted = true,
    };

    raw.chain = playback->chain;
    if (recording_can_unwind(sample) && !(listener && listener->keeps_stacks)) {
        arch_take_registers(sample->event->attr.sample_regs_user, sample->registers,
                            raw.registers.registers);
        raw.stack = (struct stack_copy){raw.registers.registers[REGISTER_SP], sample->stack};
    }
    if (listener)
        listener->current = sample;
    return sample_stream_add(playback->stream, &raw);
}

static int visit(const struct perf_event_header *record, void *context)
{
    struct playback *playback = context;
    struct perf_sample sample;

    progress_show(playback->progress, playback->data->position, playback->data->end);
    if (perf_parse_sample(playback->data, record, &sample))
        return add_sample(playback, &sample);

    struct mapping_change change = recording_follow(playback->stream, record);

    return playback->listener ? playback->listener->pass(playback->listener, record, &change) : 0;
}

int recording_play(struct perf_data *data, struct sample_stream *stream,
                   struct record_listener *listener, struct progress *progress,
                   struct reason *reason)
{
    struct playback playback = {data, stream, listener, progress};
    int r = perf_order_walk(data, visit, &playback, reason);

    progress_hide(progress);
    free(playback.chain.items);
    return r;
}
