#include "daemon/outputs/journal_writer.h"

#include "base/io.h"
#include "daemon/processes/shared_code.h"
#include "journal/snapshot.h"

#define FLUSH_INTERVAL (500 * MILLISECOND)
#define URGENT_INTERVAL (10 * MILLISECOND)
#define FLUSH_BYTES MIB
#define BACKLOG_MAX (512 * MIB) /* of records and symbols, while the disk does not answer */
#define IDLE_INTERVAL MINUTE    /* a kill costs the coverage since the last mark */
#define RETRY_INTERVAL SECOND
#define LAG_MAX (5 * SECOND) /* one stalled process does not hold back what is said of the rest */
#define SEGMENTS 16          /* a segment has this part of the size that is kept, and of the age */

/* A process of which the journal has been told. */
struct journalled_process {
    const struct process *process;
    size_t open_entry; /* 1 more than the index of the entry that takes its records, or 0 */
    UT_hash_handle hh;
};

struct flush {
    struct job job;
    struct journal_writer *writer;
    journal_entry_list entries; /* for the open segment */
    bool rotate, continues;
    snapshot_list snapshots;
    uint64_t applied; /* the watermark, which the mark may run ahead of */
    struct journal_entry mark;
    int result;
};

static struct journal_writer *writer_of(struct process_observer *observer)
{
    return CONTAINER_OF(observer, struct journal_writer, observer);
}

static struct journalled_process *find(const struct journal_writer *writer,
                                       const struct process *process)
{
    struct journalled_process *state;

    HASH_FIND_PTR(writer->journalled, &process, state);
    return state;
}

static struct journalled_process *find_or_add(struct journal_writer *writer,
                                              const struct process *process)
{
    struct journalled_process *state = find(writer, process);

    if (!state) {
        state = NEW(struct journalled_process);
        state->process = process;
        HASH_ADD_PTR(writer->journalled, process, state);
    }
    return state;
}

static void entry_list_free(journal_entry_list *list)
{
    VECTOR_FOREACH (entry, list)
        record_list_free(&entry->records);
    free(list->items);
}

static journal_entry_list take_entries(struct journal_writer *writer)
{
    journal_entry_list taken = writer->entries;

    for (struct journalled_process *state = writer->journalled; state; state = state->hh.next)
        state->open_entry = 0;
    writer->entries = (journal_entry_list){};
    writer->backlog = 0;
    return taken;
}

static void flush_soon(struct journal_writer *writer, bool urgent)
{
    timer_after(&writer->timer, writer->error ? RETRY_INTERVAL
                                : urgent      ? URGENT_INTERVAL
                                              : FLUSH_INTERVAL);
}

static void add_entry(struct journal_writer *writer, struct journalled_process *state,
                      struct journal_entry entry)
{
    entry.process = state->process->id;
    VECTOR_PUSH(&writer->entries, entry);
    state->open_entry = entry.type == JOURNAL_RECORDS ? writer->entries.count : 0;
    writer->backlog += sizeof(entry);
    flush_soon(writer, false);
}

static void add_proof(struct journal_writer *writer, struct journalled_process *state)
{
    add_entry(writer, state, (struct journal_entry){JOURNAL_PROOF, .proof = state->process->proof});
}

/* The journal hears of a process's proof from its first entry on. */
static struct journalled_process *introduce(struct journal_writer *writer,
                                            const struct process *process)
{
    struct journalled_process *state = find(writer, process);

    if (!state)
        add_proof(writer, state = find_or_add(writer, process));
    return state;
}

static void on_proof_changed(struct process_observer *observer, const struct process *process)
{
    struct journalled_process *state = find(writer_of(observer), process);

    if (state)
        add_proof(writer_of(observer), state);
}

static void on_applied(struct process_observer *observer, const struct process *process,
                       const struct record *record, enum table_change change)
{
    struct journal_writer *writer = writer_of(observer);

    /*
     * A free of code that we never knew is kept: it bounds how far back a later rundown reaches.
     * So is a load of shared code that another process's later load has overtaken.
     */
    if (change == TABLE_UNCHANGED && record->op == RECORD_LOAD &&
        (record->flags & RECORD_RUNDOWN || !shared_code_is_used(process)))
        return;
    if (writer->backlog > BACKLOG_MAX) {
        journal_entry_list lost = take_entries(writer);

        entry_list_free(&lost);
        writer->whole = false;
    }

    struct journalled_process *state = introduce(writer, process);

    if (!state->open_entry)
        add_entry(writer, state, (struct journal_entry){JOURNAL_RECORDS});
    symbol_ref(VECTOR_PUSH(&writer->entries.items[state->open_entry - 1].records, *record)->symbol);
    writer->backlog += record_bytes(record);
    if (writer->backlog > FLUSH_BYTES && !writer->error && !writer->flushing)
        timer_at(&writer->timer, 0);
}

static void on_forked(struct process_observer *observer, const struct process *child,
                      const struct process *parent)
{
    struct journal_writer *writer = writer_of(observer);
    struct journalled_process *state = find(writer, parent);

    if (!state)
        return;
    state->open_entry = 0; /* the parent's later records have to follow the fork */
    add_entry(writer, find_or_add(writer, child),
              (struct journal_entry){JOURNAL_FORK, .parent = parent->id});
}

static void on_gap(struct process_observer *observer, const struct process *process,
                   const struct gap *gap)
{
    struct journal_writer *writer = writer_of(observer);

    add_entry(writer, introduce(writer, process),
              (struct journal_entry){JOURNAL_GAP, .gap = *gap, .dropped = process->dropped});
}

static void on_ended(struct process_observer *observer, const struct process *process)
{
    struct journal_writer *writer = writer_of(observer);
    AUTO_FREE struct journalled_process *state = find(writer, process);

    if (!state)
        return;
    add_entry(writer, state, (struct journal_entry){JOURNAL_END, .time = process->ended});
    HASH_DEL(writer->journalled, state);
}

static int close_segment(struct entry_writer *segment)
{
    entry_writer_add(segment, &(struct journal_entry){JOURNAL_CLOSE});
    return entry_writer_flush(segment);
}

static int begin_segment(const struct flush *flush, bool continues)
{
    struct journal_writer *writer = flush->writer;
    struct entry_writer *segment = &writer->segment;

    entry_writer_begin(segment, writer->directory, flush->mark.clocks.times[STAMP_MONOTONIC],
                       continues);
    snapshots_write(segment, &flush->snapshots);
    entry_writer_add(segment, &flush->mark);

    int r = entry_writer_flush(segment) ?: segment_publish(writer->directory, &segment->segment);

    writer->snapshot_size = segment->segment.position;
    return r;
}

static void run_flush(struct job *job)
{
    struct flush *flush = CONTAINER_OF(job, struct flush, job);
    const struct options *options = flush->writer->services->options;
    struct entry_writer *segment = &flush->writer->segment;

    if (segment->stream && flush->continues) {
        VECTOR_FOREACH (entry, &flush->entries)
            entry_writer_add(segment, entry);
        entry_writer_add(segment, &flush->mark);
        flush->result = flush->rotate ? close_segment(segment) : entry_writer_flush(segment);
    }
    if (flush->rotate)
        flush->result = begin_segment(flush, flush->continues && flush->result == 0);
    if (flush->result < 0)
        entry_writer_free(segment);
    /* With room for the open segment to fill. */
    if (flush->rotate)
        segment_expire(flush->writer->directory, options->journal_size / SEGMENTS * (SEGMENTS - 1),
                       options->keep_age);
}

static uint64_t time_to_next_flush(const struct journal_writer *writer)
{
    if (writer->asked != NEVER)
        return 0;
    if (!writer->whole)
        return RETRY_INTERVAL;
    if (writer->backlog > FLUSH_BYTES)
        return 0;
    return writer->entries.count ? FLUSH_INTERVAL : IDLE_INTERVAL;
}

static void finish_flush(struct job *job)
{
    AUTO_FREE struct flush *flush = CONTAINER_OF(job, struct flush, job);
    struct journal_writer *writer = flush->writer;

    if (flush->result < 0 && flush->result != writer->error)
        log_error(flush->result, "cannot write the journal in %s: %m; retrying",
                  writer->services->options->state_directory);
    writer->flushing = false;
    writer->error = flush->result;
    writer->whole &= !writer->error;
    if (!writer->error)
        writer->services->watermark->journalled = flush->applied;
    entry_list_free(&flush->entries);
    VECTOR_FOREACH (snapshot, &flush->snapshots)
        table_free(&snapshot->table);
    free(flush->snapshots.items);
    timer_after(&writer->timer, time_to_next_flush(writer));
}

/* Snapshots must not make up most of the journal, however large the tables are. */
static bool is_due_to_rotate(const struct journal_writer *writer)
{
    const struct options *options = writer->services->options;
    const struct segment *segment = &writer->segment.segment;

    return !writer->whole || !writer->segment.stream ||
           segment->position > MAX(options->journal_size / SEGMENTS, 2 * writer->snapshot_size) ||
           clock_now() - segment->header.created > MAX(options->keep_age / SEGMENTS, SECOND);
}

static struct journal_entry make_mark(struct journal_writer *writer, uint64_t applied)
{
    struct journal_entry mark = {JOURNAL_MARK, .clocks = clocks_read(&writer->clocks)};

    mark.time = MAX(applied + LAG_MAX, mark.clocks.times[STAMP_MONOTONIC]) - LAG_MAX;
    return mark;
}

static void take_snapshots(struct journal_writer *writer, struct flush *flush)
{
    const struct process *process;

    TAILQ_FOREACH (process, &writer->processes->all, link)
        if (process->table.count || !writer->segment.stream ? find_or_add(writer, process)
                                                            : find(writer, process))
            VECTOR_PUSH(&flush->snapshots, (struct snapshot){process->id, process->proof,
                                                             table_copy(&process->table)});
}

static void start_flush(struct timer *timer)
{
    struct journal_writer *writer = CONTAINER_OF(timer, struct journal_writer, timer);

    if (writer->flushing)
        return;

    struct flush *flush = NEW(struct flush);

    flush->job = (struct job){run_flush, finish_flush, LANE_JOURNAL,
                              .pending = {writer->asked, "writing the journal", getpid()}};
    flush->writer = writer;
    flush->applied = watermark_read(writer->services->watermark, WATERMARK_APPLIED).since;
    flush->mark = make_mark(writer, flush->applied);
    flush->entries = take_entries(writer);
    flush->rotate = is_due_to_rotate(writer);
    flush->continues = writer->whole;
    if (flush->rotate)
        take_snapshots(writer, flush);
    writer->flushing = writer->whole = true;
    writer->asked = NEVER;
    pool_submit(writer->services->pool, &flush->job);
}

void journal_writer_flush(struct journal_writer *writer, uint64_t since)
{
    writer->asked = MIN(writer->asked, since);
    timer_at(&writer->timer, 0);
}

static void find_oldest(struct watermark_source *source, enum watermark_level level,
                        struct pending *oldest)
{
    const struct journal_writer *writer = CONTAINER_OF(source, struct journal_writer, source);

    if (level == WATERMARK_WRITTEN)
        pending_take_older(oldest,
                           &(struct pending){writer->asked, "writing the journal", getpid()});
}

static void hurry(struct watermark_source *source, bool urgent)
{
    flush_soon(CONTAINER_OF(source, struct journal_writer, source), urgent);
}

int journal_writer_start(struct journal_writer *writer, const struct services *services,
                         struct process_set *processes, int state_directory, bool continues)
{
    *writer = (struct journal_writer){
        .services = services,
        .processes = processes,
        .observer = {.applied = on_applied,
                     .forked = on_forked,
                     .gap = on_gap,
                     .proof_changed = on_proof_changed,
                     .ended = on_ended},
        .source = {find_oldest, hurry},
        .timer = {services->loop, start_flush},
        .whole = continues,
        .asked = NEVER,
        .directory = open_directory_at(state_directory, JOURNAL_DIRECTORY, 0700),
        .segment.segment.fd = -1,
    };
    if (writer->directory < 0)
        return writer->directory;
    process_set_observe(processes, &writer->observer);
    watermark_add_source(services->watermark, &writer->source);
    start_flush(&writer->timer);
    return 0;
}

void journal_writer_stop(struct journal_writer *writer)
{
    if (!writer->flushing && writer->segment.stream)
        close_segment(&writer->segment);
}
