#include "daemon/chronicle.h"

#include "base/io.h"
#include "daemon/code_copy.h"
#include "daemon/intake.h"
#include "daemon/options.h"
#include "daemon/pipeline.h"

#define FLUSH_INTERVAL (500 * MILLISECOND)
#define URGENT_INTERVAL (10 * MILLISECOND)
#define FLUSH_BYTES MIB
#define BACKLOG_MAX (512 * MIB) /* of records and symbols, while the disk does not answer */
#define IDLE_INTERVAL MINUTE    /* a kill costs the coverage since the last mark */
#define RETRY_INTERVAL SECOND
#define LAG_MAX (5 * SECOND) /* one stalled process does not hold back what is said of the rest */
#define SEGMENTS 16          /* of the size that is kept, and of the age */
#define SNAPSHOT_STEP 4096

typedef VECTOR(struct journal_entry) entry_list;

struct snapshot {
    struct process_id process;
    struct table table;
};

struct flush {
    struct job job;
    entry_list entries; /* for the open segment */
    bool rotate, continues;
    VECTOR(struct snapshot) snapshots;
    struct journal_entry mark;
    int result;
};

static int directory;
static struct entry_writer writer = {.segment.fd = -1}; /* the worker's during a flush */
static uint64_t snapshot_size;                          /* likewise */

static entry_list entries;
static size_t backlog;
static bool whole; /* `whole`: nothing has been lost since the open segment began */
static int error;
static struct flush *flushing;
static uint64_t asked = NEVER;

static void start_flush(struct timer *timer);

static struct timer timer = {.fire = start_flush};

static void entry_list_free(entry_list *list)
{
    VECTOR_FOREACH (entry, list)
        record_list_free(&entry->records);
    free(list->items);
    *list = (entry_list){};
}

static entry_list take_entries(void)
{
    entry_list taken = entries;
    struct process *process;

    TAILQ_FOREACH (process, &processes, link)
        process->journal_entry = 0;
    entries = (entry_list){};
    backlog = 0;
    return taken;
}

static void add_entry(struct process *process, struct journal_entry entry)
{
    entry.process = process->id;
    VECTOR_PUSH(&entries, entry);
    process->journal_entry = entry.type == JOURNAL_RECORDS ? entries.count : 0;
    process->journalled = true;
    backlog += sizeof(entry);
    chronicle_flush_soon(false);
}

void chronicle_flush_soon(bool urgent)
{
    timer_after(&timer, error ? RETRY_INTERVAL : urgent ? URGENT_INTERVAL : FLUSH_INTERVAL);
}

void chronicle_record(struct process *process, const struct record *record)
{
    if (backlog > BACKLOG_MAX) {
        entry_list lost = take_entries();

        entry_list_free(&lost);
        whole = false;
    }
    if (!process->journal_entry)
        add_entry(process, (struct journal_entry){JOURNAL_RECORDS});
    symbol_ref(VECTOR_PUSH(&entries.items[process->journal_entry - 1].records, *record)->symbol);
    backlog += record_bytes(record);
    if (backlog > FLUSH_BYTES && !error && !flushing)
        timer_at(&timer, 0);
}

void chronicle_fork(struct process *child, struct process *parent)
{
    parent->journal_entry = 0;
    if (parent->journalled)
        add_entry(child, (struct journal_entry){JOURNAL_FORK, .parent = parent->id});
}

void chronicle_gap(struct process *process, const struct gap *gap)
{
    add_entry(process,
              (struct journal_entry){JOURNAL_GAP, .gap = *gap, .dropped = process->dropped});
}

void chronicle_end(struct process *process)
{
    if (process->journalled)
        add_entry(process, (struct journal_entry){JOURNAL_END, .time = process->ended});
}

static void write_snapshot(const struct snapshot *snapshot)
{
    struct journal_entry entry = {JOURNAL_SNAPSHOT, snapshot->process};

    TABLE_FOREACH (range, &snapshot->table) {
        if (entry.records.count == SNAPSHOT_STEP) {
            entry_writer_add(&writer, &entry);
            entry.records.count = 0;
        }
        VECTOR_PUSH(&entry.records, range_as_record(range));
    }
    entry_writer_add(&writer, &entry);
    free(entry.records.items);
}

static int close_segment(void)
{
    entry_writer_add(&writer, &(struct journal_entry){JOURNAL_CLOSE});
    return entry_writer_flush(&writer);
}

static int begin_segment(const struct flush *flush, bool continues)
{
    entry_writer_begin(&writer, directory, flush->mark.clocks.times[STAMP_MONOTONIC], continues);
    VECTOR_FOREACH (snapshot, &flush->snapshots)
        write_snapshot(snapshot);
    entry_writer_add(&writer, &flush->mark);

    int r = entry_writer_flush(&writer) ?: segment_publish(directory, &writer.segment);

    snapshot_size = writer.segment.position;
    return r;
}

static void run_flush(struct job *job)
{
    struct flush *flush = CONTAINER_OF(job, struct flush, job);

    if (writer.stream && flush->continues) {
        VECTOR_FOREACH (entry, &flush->entries)
            entry_writer_add(&writer, entry);
        entry_writer_add(&writer, &flush->mark);
        flush->result = flush->rotate ? close_segment() : entry_writer_flush(&writer);
    }
    if (flush->rotate)
        flush->result = begin_segment(flush, flush->continues && flush->result == 0);
    if (flush->result < 0)
        entry_writer_free(&writer);
    /* With room for the open segment to fill. */
    if (flush->rotate)
        segment_expire(directory, options.journal_size / SEGMENTS * (SEGMENTS - 1),
                       options.keep_age);
    code_copy_expire();
}

static void finish_flush(struct job *job)
{
    AUTO_FREE struct flush *flush = TAKE(flushing);

    if (flush->result < 0 && flush->result != error)
        log_error(flush->result, "cannot write the journal in %s: %m; retrying",
                  options.state_directory);
    error = flush->result;
    whole &= !error;
    intake_journalled(flush->mark.time);
    entry_list_free(&flush->entries);
    VECTOR_FOREACH (snapshot, &flush->snapshots)
        table_free(&snapshot->table);
    free(flush->snapshots.items);
    timer_after(&timer, asked != NEVER          ? 0
                        : !whole                ? RETRY_INTERVAL
                        : backlog > FLUSH_BYTES ? 0
                        : entries.count         ? FLUSH_INTERVAL
                                                : IDLE_INTERVAL);
}

/* Snapshots must not make up most of the journal, however large the tables are. */
static bool is_due_to_rotate(uint64_t now)
{
    const struct segment *segment = &writer.segment;

    return !whole || !writer.stream ||
           segment->position > MAX(options.journal_size / SEGMENTS, 2 * snapshot_size) ||
           now - segment->header.created > MAX(options.keep_age / SEGMENTS, SECOND);
}

static struct journal_entry make_mark(void)
{
    struct journal_entry mark = {JOURNAL_MARK};

    intake_drain();

    struct pending oldest = {.since = clock_now()};

    pool_find_oldest(&oldest);
    pipeline_find_oldest(&oldest);
    mark.clocks = clocks_read();
    mark.time = MAX(oldest.since + LAG_MAX, mark.clocks.times[STAMP_MONOTONIC]) - LAG_MAX;
    return mark;
}

static void start_flush(struct timer *unused)
{
    struct process *process;

    if (flushing)
        return;

    struct flush *flush = flushing = NEW(struct flush);

    flush->job = (struct job){run_flush, finish_flush, LANE_JOURNAL,
                              .pending = {asked, "writing the journal", getpid()}};
    flush->mark = make_mark();
    flush->entries = take_entries();
    flush->rotate = is_due_to_rotate(clock_now());
    flush->continues = whole;
    TAILQ_FOREACH (process, &processes, link)
        if (flush->rotate && (process->journalled |= process->table.count > 0))
            VECTOR_PUSH(&flush->snapshots,
                        (struct snapshot){process->id, table_copy(&process->table)});
    whole = true;
    asked = NEVER;
    pool_submit(&flush->job);
}

void chronicle_flush(uint64_t since)
{
    asked = MIN(asked, since);
    timer_at(&timer, 0);
}

void chronicle_find_oldest(struct pending *oldest)
{
    pending_take_older(oldest, &(struct pending){asked, "writing the journal", getpid()});
}

int chronicle_error(void)
{
    return error;
}

int chronicle_start(int state_directory, bool continues)
{
    directory = open_directory_at(state_directory, JOURNAL_DIRECTORY, 0700);
    if (directory < 0)
        return directory;
    whole = continues;
    start_flush(NULL);
    return 0;
}

void chronicle_stop(void)
{
    if (!flushing && writer.stream)
        close_segment();
}
