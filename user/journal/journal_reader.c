#include "journal/journal_reader.h"

#include <fcntl.h>

#include "journal/ancestry.h"
#include "target/target.h"

/* How long after the times asked for a rundown may still speak of them, or an event be written. */
#define HINDSIGHT MINUTE
#define DRIFT_MAX (5 * SECOND)
#define SLEW_MAX 1e-3 /* past this a clock was set, and did not drift */

struct reading {
    struct entry_visitor visitor;
    const struct ancestry *ancestry; /* NULL if all processes' tables are needed */
    uint64_t segment;                /* the number of the one at hand */
    struct journal_reader *journal;
    const struct journal_query *query;
    uint64_t until;            /* the last time that is kept */
    uint64_t settled, written; /* of the last mark; `written` is also after all records */
    uint64_t resumed;          /* when this segment began, if it follows a hole */
    uint64_t hole;             /* what `written` was at that hole */
    bool first, closed, damaged;
};

static void forget(struct journal_reader *journal)
{
    struct process_history *history, *next;

    HASH_ITER (hh, journal->histories, history, next) {
        HASH_DEL(journal->histories, history);
        history_free(history);
    }
    journal->endings.count = journal->covered.count = journal->readings.count = 0;
    journal->damage.text[0] = '\0';
}

void journal_reader_free(struct journal_reader *journal)
{
    forget(journal);
    close_fd(&journal->directory);
    free(journal->segments.items);
    free(journal->endings.items);
    free(journal->covered.items);
    free(journal->readings.items);
}

int journal_reader_open(const char *state_directory, struct journal_reader *ret,
                        struct reason *reason)
{
    AUTO_FREE char *path = xprintf("%s/" JOURNAL_DIRECTORY, state_directory);
    AUTO_VECTOR segment_name_list names = {};

    ret->state_directory = state_directory;
    ret->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    int r = ret->directory < 0 ? last_error() : segment_list(ret->directory, &names);

    if (r < 0 && r != -ENOENT)
        return refuse(reason, r, "%m%s", r == -EACCES ? "; it is root's, so use sudo" : "");
    VECTOR_FOREACH (name, &names) {
        CLEANUP(segment_close) struct segment segment = {.fd = -1};

        r = segment_open(ret->directory, name->number, &segment, reason);
        if (r == 0)
            VECTOR_PUSH(&ret->segments, (struct listed_segment){name->number, segment.header});
        else if (r != -ENOENT && r != -EBADMSG)
            return r;
    }
    return 0;
}

size_t journal_reader_segment_at(const struct journal_reader *journal, uint64_t realtime)
{
    size_t segment = journal->segments.count - 1;

    while (segment && journal->segments.items[segment].header.created_realtime > realtime)
        segment--;
    return segment;
}

bool journal_reader_is_of_later_boot(const struct journal_reader *journal, uint64_t realtime)
{
    const struct listed_segment *first = journal->segments.items;

    return journal->segments.count &&
           realtime < first->header.created_realtime - first->header.created;
}

static bool same_boot(const struct journal_reader *journal, size_t a, size_t b)
{
    const struct listed_segment *segments = journal->segments.items;

    return b < journal->segments.count &&
           boot_id_equal(&segments[a].header.boot, &segments[b].header.boot);
}

/* Within the boot of `segment`: the last that had begun by `time`, or else the first. */
static size_t seek(const struct journal_reader *journal, size_t segment, uint64_t time)
{
    while (same_boot(journal, segment, segment + 1))
        segment++;
    while (same_boot(journal, segment, segment - 1) &&
           journal->segments.items[segment].header.created > time)
        segment--;
    return segment;
}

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

/* The journal stops here, for now or for good: any code may have changed since it was settled. */
static void add_hole(struct reading *reading)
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
    CLEANUP(segment_close) struct segment segment = {.fd = -1};
    uint64_t created = listed->header.created;
    int r = segment_open(journal->directory, listed->number, &segment, reason);

    if (r < 0)
        return r;
    if (segment.header.version > SEGMENT_VERSION)
        return refuse(reason, -ENOTSUP,
                      "segment %lu has format version %u, and this release reads up to %d; use the "
                      "newer jitsym that came with its daemon",
                      listed->number, segment.header.version, SEGMENT_VERSION);
    reading->first = index == reading->query->first_segment;
    reading->segment = listed->number;
    reading->resumed = 0;
    if (!reading->first && (!listed->header.continues || reading->damaged ||
                            listed[-1].number + 1 != listed->number)) {
        add_hole(reading);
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

    bool live = segment_is_live(&segment);

    reading->closed = false;
    reading->damaged = entries_read(&segment, &reading->visitor) < 0;

    /* What a killed daemon left unwritten, the next one read again from the ring. */
    bool made_good =
        !reading->damaged && same_boot(journal, index, index + 1) && listed[1].header.continues;

    if (!reading->closed && !live && !made_good)
        reason_set(&journal->damage,
                   "segment %lu was cut short, by a kill, a full disk or damage; it was read up to "
                   "its last whole frame",
                   listed->number);
    return 0;
}

static int compare_histories(const struct process_history *a, const struct process_history *b)
{
    return COMPARE(a->id.pid, b->id.pid) ?: process_id_before(&a->id, &b->id) ? -1 : 1;
}

static bool is_to_be_read(const struct reading *reading, size_t index)
{
    size_t first = reading->query->first_segment;

    return same_boot(reading->journal, first, index) &&
           (index == first ||
            reading->journal->segments.items[index].header.created <= reading->until);
}

static void find_ancestors(const struct reading *reading, struct ancestry *ancestry)
{
    const struct journal_reader *journal = reading->journal;
    struct reason reason;

    for (size_t i = reading->query->first_segment; is_to_be_read(reading, i); i++) {
        CLEANUP(segment_close) struct segment segment = {.fd = -1};

        if (segment_open(journal->directory, journal->segments.items[i].number, &segment,
                         &reason) == 0)
            entries_read(&segment, &ancestry->visitor);
    }
    ancestry_resolve(ancestry, reading->query->wants, reading->query->context);
}

static bool wants_none(pid_t pid, const void *context)
{
    return false;
}

static int read_segments(struct journal_reader *journal, const struct journal_query *query,
                         bool all_tables, struct reason *reason)
{
    CLEANUP(ancestry_free) struct ancestry ancestry = ancestry_new();
    struct reading reading = {
        .visitor = {wants_records, visit},
        .ancestry = all_tables ? NULL : &ancestry,
        .journal = journal,
        .query = query,
        .until = MIN(query->times.until, NEVER - HINDSIGHT) + HINDSIGHT,
    };
    int r = 0;

    forget(journal);
    if (query->wants != wants_none)
        find_ancestors(&reading, &ancestry);
    for (size_t i = query->first_segment; r == 0 && is_to_be_read(&reading, i); i++)
        r = read_segment(&reading, i, reason);
    add_hole(&reading);
    HASH_SORT(journal->histories, compare_histories);
    for (struct process_history *history = journal->histories; history; history = history->hh.next)
        history_prepare(history);
    return r;
}

int journal_reader_read(struct journal_reader *journal, const struct journal_query *query,
                        struct reason *reason)
{
    return read_segments(journal, query, false, reason);
}

int journal_reader_read_latest(struct journal_reader *journal, size_t segment,
                               struct reason *reason)
{
    return read_segments(journal, &(struct journal_query){segment, {}, wants_none}, true, reason);
}

int journal_reader_read_about(struct journal_reader *journal, enum stamp_clock clock,
                              struct journal_query *query, struct reason *reason)
{
    struct interval given = query->times;
    const struct journal_query for_clocks = {query->first_segment, {}, wants_none};
    int r = clock == STAMP_MONOTONIC ? 0 : journal_reader_read(journal, &for_clocks, reason);

    if (r < 0)
        return r;
    if (!journal_reader_convert(journal, clock, given.since))
        return refuse(reason, -ENODATA, "it has no reading of that clock; record with -k mono");
    /* That segment's readings may be from another hour, so the times are only near for now. */
    query->times.since =
        MAX(journal_reader_convert(journal, clock, given.since), DRIFT_MAX) - DRIFT_MAX;
    query->times.until = journal_reader_convert(journal, clock, given.until);
    query->first_segment = seek(journal, query->first_segment, query->times.since);
    r = journal_reader_read(journal, query, reason);
    query->times = (struct interval){journal_reader_convert(journal, clock, given.since),
                                     journal_reader_convert(journal, clock, given.until)};
    return r;
}

struct process_history *journal_reader_history(const struct journal_reader *journal, pid_t pid,
                                               uint64_t time, uint64_t *ret_until)
{
    struct process_history *found = NULL;

    *ret_until = NEVER;
    for (struct process_history *history = journal->histories; history;
         history = history->hh.next) {
        if (history->id.pid != (uint32_t)pid)
            continue;
        /* The images of one process share a start time, and follow one another. */
        if (history->id.start_time > time)
            *ret_until = MIN(*ret_until, history->id.start_time);
        else if (time == NEVER || !found || found->id.start_time != history->id.start_time ||
                 found->ended <= time)
            found = history;
    }
    if (!found || (time != NEVER && time >= found->ended))
        return NULL;
    *ret_until = MIN(*ret_until, found->ended);
    return found;
}

uint64_t journal_reader_coverage(const struct journal_reader *journal, struct interval interval)
{
    uint64_t total = 0;

    VECTOR_FOREACH (covered, &journal->covered) {
        uint64_t since = MAX(covered->since, interval.since);
        uint64_t until = MIN(covered->until, interval.until);

        total += until - MIN(until, since);
    }
    return total;
}

uint64_t journal_reader_convert(const struct journal_reader *journal, enum stamp_clock clock,
                                uint64_t time)
{
    const struct clock_reading *readings = journal->readings.items;
    size_t count = journal->readings.count;

    if (clock == STAMP_MONOTONIC || count == 0)
        return clock == STAMP_MONOTONIC ? time : 0;

    size_t next = VECTOR_PARTITION(reading, &journal->readings, reading->times[clock] <= time);
    const uint64_t *a = readings[next - (next > 0)].times,
                   *b = readings[next - (next == count)].times;

    if (!a[clock] || !b[clock])
        return 0;

    uint64_t converted = time - a[clock] + a[STAMP_MONOTONIC], span = b[clock] - a[clock];
    double slew =
        span ? (double)(int64_t)(b[STAMP_MONOTONIC] - a[STAMP_MONOTONIC] - span) / (double)span : 0;

    if (slew > SLEW_MAX || slew < -SLEW_MAX)
        return time - a[clock] < span / 2 ? converted : time - b[clock] + b[STAMP_MONOTONIC];
    return converted + (int64_t)(slew * (double)(time - a[clock]));
}
