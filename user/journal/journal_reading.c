#include "journal/journal_reading.h"

#include "base/clock.h"
#include "target/target.h"

/* How long after the times asked for a rundown may still speak of them, or an event be written. */
#define HINDSIGHT MINUTE

static struct process_history *find(const struct journal_reader *journal,
                                    const struct process_id *id)
{
    struct process_history *history;

    HASH_FIND(hh, journal->histories, id, sizeof(*id), history);
    return history;
}

static struct process_history *get(struct reading *reading, const struct process_id *id)
{
    struct process_history *history = find(reading->journal, id);

    if (!history) {
        history = NEW(struct process_history);
        history->id = *id;
        history->proof = NO_PROOF;
        history->ended = NEVER;
        history->wanted = reading->query->wants((pid_t)id->pid, reading->query->context);
        HASH_ADD(hh, reading->journal->histories, id, sizeof(*id), history);
    }
    /* It has outlived a hole, and what it had before is no longer known to be there. */
    if (history->ended != NEVER)
        table_free(&history->latest);
    history->ended = NEVER;
    return history;
}

static void keep(const struct reading *reading, struct process_history *history,
                 struct record record)
{
    if (!history->wanted)
        return;
    if (record.time < reading->query->times.since)
        table_apply(&history->table, &record);
    else if (record.time <= reading->until)
        symbol_ref(VECTOR_PUSH(&history->records, record)->symbol);
}

static void keep_from_snapshot(const struct reading *reading, struct process_history *history,
                               struct record record)
{
    /* Of code from before a hole we know only that it was there afterwards. */
    if (reading->resumed && record.time <= reading->hole) {
        record.time = history->resumed = reading->resumed;
        record.flags |= RECORD_RUNDOWN;
    }
    if (reading->first || reading->resumed)
        keep(reading, history, record);
}

static void keep_change(const struct reading *reading, struct process_history *history,
                        struct record record)
{
    keep(reading, history, record);
    /* A rundown after a hole can show that a name in the snapshot was already stale. */
    if (record.op == RECORD_WITHDRAW && record.time < history->resumed) {
        record.time = history->resumed - 1; /* which ends the inference that it was there before */
        keep(reading, history, record);
        record.time = history->resumed;
        keep(reading, history, record);
    }
}

static void add_records(struct reading *reading, const struct journal_entry *entry)
{
    struct process_history *history = get(reading, &entry->process);
    bool snapshot = entry->type == JOURNAL_SNAPSHOT;

    if (snapshot && history->snapshot_segment != reading->segment) {
        history->snapshot_segment = reading->segment;
        table_free(&history->latest);
    }
    VECTOR_FOREACH (record, &entry->records) {
        table_apply(&history->latest, record);
        reading->written = MAX(reading->written, record->time);
        if (record->symbol && !history->runtime)
            history->runtime = record->symbol->class->runtime;
        (snapshot ? keep_from_snapshot : keep_change)(reading, history, *record);
    }
}

static bool wants_records(struct entry_visitor *visitor, const struct process_id *process)
{
    const struct reading *reading = CONTAINER_OF(visitor, struct reading, visitor);

    return !reading->ancestry || ancestry_has(reading->ancestry, process) ||
           reading->query->wants((pid_t)process->pid, reading->query->context);
}

static void add_shared(struct reading *reading, const struct journal_entry *entry)
{
    const struct process_history *owner = find(reading->journal, &entry->parent);
    struct process_history *history = get(reading, &entry->process);
    uint64_t start = entry->gap.start, end = entry->gap.end;

    if (!owner || owner == history || !wants_records(&reading->visitor, &entry->process))
        return;
    history->runtime = history->runtime ?: owner->runtime;
    table_append_shared(&history->latest, &owner->latest, start, end);
    if (!history->wanted || !(reading->first || reading->resumed))
        return;
    if (reading->first && reading->written < reading->query->times.since) {
        table_append_shared(&history->table, &owner->latest, start, end);
        return;
    }
    for (const struct range *range = table_next(&owner->latest, start); range && range->start < end;
         range = table_next(&owner->latest, range_end(range)))
        keep_from_snapshot(reading, history, range_as_record(range));
}

static void add_fork(struct reading *reading, const struct journal_entry *entry)
{
    const struct process_history *parent = find(reading->journal, &entry->parent);
    const struct process_history *known = find(reading->journal, &entry->process);

    /* A snapshot can have the child already, with the empty table that it had before this entry. */
    if (!parent || (known && (known->latest.count || known->table.count)))
        return;

    struct process_history *child = get(reading, &entry->process);

    child->runtime = parent->runtime;
    table_free(&child->latest);
    table_free(&child->table);
    if (wants_records(&reading->visitor, &child->id))
        child->latest = table_copy(&parent->latest);
    if (child->wanted)
        child->table = table_copy(&parent->latest);
}

static void end(struct journal_reader *journal, struct process_history *history, uint64_t time)
{
    history->ended = time;
    if (!history->wanted) {
        VECTOR_PUSH(&journal->endings, (struct ending){history->id, time});
        HASH_DEL(journal->histories, history);
        history_free(history);
    }
}

static void visit(struct entry_visitor *visitor, const struct journal_entry *entry)
{
    struct reading *reading = CONTAINER_OF(visitor, struct reading, visitor);
    struct journal_reader *journal = reading->journal;
    struct process_history *history = find(journal, &entry->process);

    switch (entry->type) {
    case JOURNAL_RECORDS:
    case JOURNAL_SNAPSHOT:
        add_records(reading, entry);
        break;
    case JOURNAL_FORK:
        add_fork(reading, entry);
        break;
    case JOURNAL_GAP:
        history = get(reading, &entry->process);
        if (history->wanted && entry->gap.until >= reading->query->times.since)
            VECTOR_PUSH(&history->gaps, entry->gap);
        break;
    case JOURNAL_END:
        if (history)
            end(journal, history, entry->time);
        break;
    case JOURNAL_MARK:
        VECTOR_PUSH(&journal->readings, entry->clocks);
        reading->settled = MAX(reading->settled, entry->time);
        reading->written = MAX(reading->written, entry->clocks.times[STAMP_MONOTONIC]);
        journal->covered.items[journal->covered.count - 1].until = reading->settled;
        break;
    case JOURNAL_CLOSE:
        reading->closed = true;
        break;
    case JOURNAL_SHARED:
        add_shared(reading, entry);
        break;
    case JOURNAL_PROOF:
        get(reading, &entry->process)->proof = entry->proof;
        break;
    default:
        break;
    }
}

void reading_add_hole(struct reading *reading)
{
    struct record all = {.op = RECORD_WITHDRAW, .size = UINT64_MAX};

    reading->hole = reading->written;
    for (struct process_history *history = reading->journal->histories; history;
         history = history->hh.next) {
        uint64_t unconfirmed = history->proof.unconfirmed_since;

        if (history->wanted && unconfirmed < MIN(history->ended, reading->hole))
            VECTOR_PUSH(
                &history->gaps,
                (struct gap){unconfirmed, MIN(history->ended, reading->hole), 0, UINT64_MAX});
        if (history->ended != NEVER)
            continue;
        all.time = reading->settled;
        keep(reading, history, all);
        all.time = reading->written;
        keep(reading, history, all);
    }
}

static int read_segment(struct reading *reading, size_t index, struct reason *reason)
{
    struct journal_reader *journal = reading->journal;
    const struct listed_segment *listed = &journal->segments.items[index];
    struct segment *segment = &reading->open;
    uint64_t created = listed->header.created;

    reading_free(reading);
    reading->stream = must_have(ZSTD_createDCtx());

    int r = segment_open(journal->directory, listed->number, segment, reason);

    if (r < 0)
        return r;
    if (segment->header.version > SEGMENT_VERSION)
        return refuse(reason, -ENOTSUP,
                      "segment %lu has format version %u, and this release reads up to %d; use the "
                      "newer jitsym that came with its daemon",
                      listed->number, segment->header.version, SEGMENT_VERSION);
    reading->first = index == reading->query->first_segment;
    reading->segment = listed->number;
    reading->resumed = 0;
    if (!reading->first && (!listed->header.continues || reading->damaged ||
                            listed[-1].number + 1 != listed->number)) {
        reading_add_hole(reading);
        reading->resumed = created;
    }
    if (reading->first || reading->resumed)
        VECTOR_PUSH(&journal->covered, (struct interval){created, created});
    /* The snapshot brings back what still stands. */
    for (struct process_history *history = journal->histories; history;
         history = history->hh.next) {
        if (history->ended == NEVER && !history->wanted)
            table_free(&history->latest);
        if (history->ended == NEVER && reading->resumed)
            history->ended = reading->hole;
    }

    bool live = segment_is_live(segment);

    reading->closed = false;
    reading_go_on(reading);

    /* What a killed daemon left unwritten, the next one read again from the ring. */
    bool made_good = !reading->damaged && journal_reader_same_boot(journal, index, index + 1) &&
                     listed[1].header.continues;

    if (!reading->closed && !live && !made_good)
        reason_set(&journal->damage,
                   "segment %lu was cut short, by a kill, a full disk or damage; it was read up to "
                   "its last whole frame",
                   listed->number);
    return 0;
}

bool reading_needs(const struct reading *reading, size_t index)
{
    size_t first = reading->query->first_segment;

    return journal_reader_same_boot(reading->journal, first, index) &&
           (index == first ||
            reading->journal->segments.items[index].header.created <= reading->until);
}

int reading_read_segments(struct reading *reading, struct reason *reason)
{
    int r = 0;

    for (size_t i = reading->query->first_segment; r == 0 && reading_needs(reading, i); i++)
        r = read_segment(reading, i, reason);
    return r;
}

void reading_go_on(struct reading *reading)
{
    reading->damaged = entries_read_on(&reading->open, reading->stream, &reading->visitor) < 0;
}

struct reading reading_new(struct journal_reader *journal, const struct journal_query *query)
{
    return (struct reading){
        .visitor = {wants_records, visit},
        .journal = journal,
        .query = query,
        .until = MIN(query->times.until, NEVER - HINDSIGHT) + HINDSIGHT,
        .open.fd = -1,
    };
}

void reading_free(struct reading *reading)
{
    segment_close(&reading->open);
    ZSTD_freeDCtx(TAKE(reading->stream));
}
