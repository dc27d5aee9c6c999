#include "profile/sample_stream.h"

#include <signal.h>

#include "base/clock.h"
#include "base/hash.h"
#include "profile/splice.h"

#define NATIVE_FILES_KEPT 256

struct sampled_process {
    uint32_t pid;
    struct process_history *history;
    uint64_t recheck;   /* when the pid may have another holder */
    bool was_looked_at; /* for a map of its own, since the stream was renewed */
    UT_hash_handle hh;
};

void sample_stream_init(struct sample_stream *stream, const struct name_sources *sources)
{
    *stream = (struct sample_stream){
        .sources = *sources,
        .natives = {sources->recorded, sources->held, sources->injected_path},
        .unwinder = {&stream->spaces,
                     &stream->natives,
                     {{sources->journal ? sources->journal->state_directory : NULL},
                      sources->is_live}},
        .symbolizer = {&stream->spaces, &stream->natives, {sources->injected_path}},
    };
}

void sample_stream_free(struct sample_stream *stream)
{
    HASH_FREE(stream->processes, process);
    own_names_free(&stream->own_names);
    task_table_free(&stream->tasks);
    kernel_names_free(&stream->kernel);
    symbolizer_free(&stream->symbolizer);
    unwinder_free(&stream->unwinder);
    native_files_free(&stream->natives);
    address_spaces_free(&stream->spaces);
    free(stream->views.items);
    free(stream->physical.items);
    free(stream->spliced.items);
    free(stream->frames.items);
}

void sample_stream_add_view(struct sample_stream *stream, struct sample_view *view)
{
    VECTOR_PUSH(&stream->views, view);
    stream->symbolizer.gives_names |= view->needs_names;
}

static struct sampled_process *get_process(struct sample_stream *stream, uint32_t pid)
{
    struct sampled_process *process;

    HASH_FIND(hh, stream->processes, &pid, sizeof(pid), process);
    if (!process) {
        process = NEW(struct sampled_process);
        *process = (struct sampled_process){pid};
        HASH_ADD(hh, stream->processes, pid, sizeof(pid), process);
    }
    return process;
}

static struct process_history *find_own_names(struct sample_stream *stream,
                                              struct sampled_process *process, uint64_t time)
{
    pid_t pid = (pid_t)process->pid;

    if (stream->sources.held)
        return own_names_read(&stream->sources.held->own_names, pid, time);
    if (stream->sources.is_live && !process->was_looked_at &&
        address_spaces_have_jit(&stream->spaces, pid)) {
        CLEANUP(target_close) struct target target = {.id.pid = pid, .deadline = NEVER};
        CLEANUP(mapping_list_free) mapping_list mappings = {};

        target_mappings(&target, &mappings);
        own_names_hold(&stream->own_names, &target, &mappings);
    }
    process->was_looked_at = true;
    return own_names_read(&stream->own_names, pid, time);
}

/* Brings the history of the sample's process to the sample's instant. */
static void find_process(struct sample_stream *stream, struct sample *sample, bool is_undated)
{
    const struct journal_reader *journal = stream->sources.journal;
    struct sampled_process *process = get_process(stream, sample->pid);

    if (journal)
        sample->time = journal_reader_convert(journal, stream->sources.clock, sample->stamp);
    stream->stamp_offset = sample->stamp - sample->time;
    if (journal && (is_undated || sample->time >= process->recheck))
        process->history =
            journal_reader_history(journal, (pid_t)sample->pid, sample->time, &process->recheck);

    struct process_history *history = process->history;

    if (journal && !(history && history->runtime))
        history = find_own_names(stream, process, sample->time) ?: history;
    /* Going there and back leaves the code that has been the same all along. */
    if (history && is_undated)
        history_advance(history, NEVER);
    if (history)
        history_advance(history, sample->time);
    sample->history = history;
}

static void find_physical_frames(struct sample_stream *stream, struct raw_sample *raw)
{
    physical_frame_list *frames = &stream->physical;

    frames->count = 0;
    raw->sample.unwound = raw->stack.bytes.left > 0;
    if (raw->sample.unwound)
        raw->sample.cut = !unwinder_run(&stream->unwinder, raw, frames);
    else if (raw->sample.history)
        raw->sample.cut |=
            !unwinder_check_chain(&stream->unwinder, raw, frames, &raw->sample.marked);
    else
        VECTOR_FOREACH (address, &raw->chain)
            VECTOR_PUSH(frames, (struct physical_frame){*address});
    /* A precise event knows the sampled instruction better than the registers do. */
    if (!raw->in_kernel)
        (frames->count ? frames->items : VECTOR_PUSH(frames, (struct physical_frame){}))->address =
            raw->address;
    if (raw->interpreted.count) {
        splice_interpreted(&stream->symbolizer, raw, frames, &stream->spliced);
        SWAP(stream->physical, stream->spliced);
    }
}

/* Frames in a row that have no names are shown as one. */
static void add_kernel_frame(struct sample_stream *stream, frame_list *frames, uint64_t address)
{
    static const char unnamed[] = "[kernel]";
    const char *name =
        stream->symbolizer.gives_names ? kernel_names_find(&stream->kernel, address) : NULL;

    if (name || !frames->count || frames->items[frames->count - 1].function != unnamed)
        VECTOR_PUSH(frames, (struct frame){FRAME_KERNEL, address, .function = name ?: unnamed,
                                           .runtime = RUNTIME_KERNEL, .tier = ""});
}

int sample_stream_add(struct sample_stream *stream, struct raw_sample *raw)
{
    struct sample *sample = &raw->sample;
    bool is_undated = raw->is_undated;
    int r = 0;

    sample->stamp = is_undated ? stream->sources.first_stamp : sample->time;
    sample->process = task_table_get(&stream->tasks, sample->pid, sample->pid);
    sample->thread = task_table_get(&stream->tasks, sample->pid, sample->tid);
    if (stream->is_paused || (stream->filter && !sample_filter_admits(stream->filter, sample)))
        return 0;
    find_process(stream, sample, is_undated);
    find_physical_frames(stream, raw);
    sample->frames = stream->frames;
    sample->frames.count = 0;
    if (raw->in_kernel) {
        add_kernel_frame(stream, &sample->frames, raw->address);
        VECTOR_FOREACH (caller, &raw->kernel_callers)
            add_kernel_frame(stream, &sample->frames, *caller - 1);
    }
    VECTOR_FOREACH (physical, &stream->physical)
        symbolizer_expand(&stream->symbolizer, sample, physical);
    stream->frames = sample->frames;
    VECTOR_FOREACH (view, &stream->views)
        r = r ?: (*view)->add(*view, sample);
    return r;
}

void sample_stream_renew(struct sample_stream *stream)
{
    for (struct sampled_process *process = stream->processes; process; process = process->hh.next) {
        process->recheck = 0;
        process->was_looked_at = false;
    }
    own_names_renew(&stream->own_names);
    stream->natives.recorded = clock_read(CLOCK_REALTIME);
}

void sample_stream_trim(struct sample_stream *stream)
{
    struct sampled_process *process, *next;

    HASH_ITER (hh, stream->processes, process, next) {
        if (process->pid && kill((pid_t)process->pid, 0) < 0 && errno == ESRCH) {
            address_spaces_reset(&stream->spaces, process->pid, 0);
            HASH_DEL(stream->processes, process);
            free(process);
        }
    }
    task_table_trim(&stream->tasks);
    symbolizer_forget(&stream->symbolizer);
    unwinder_free(&stream->unwinder);
    if (native_files_count(&stream->natives) > NATIVE_FILES_KEPT)
        native_files_free(&stream->natives);
}
