#include "journal/journal_reader.h"

#include <fcntl.h>

#include "journal/journal_reading.h"
#include "target/target.h"

#define DRIFT_MAX (5 * SECOND)
#define SLEW_MAX 1e-3 /* past this a clock was set, and did not drift */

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

    struct reason foreign = {};

    VECTOR_FOREACH (name, &names) {
        CLEANUP(segment_close) struct segment segment = {.fd = -1};

        r = segment_open(ret->directory, name->number, &segment, reason);
        if (r == 0)
            VECTOR_PUSH(&ret->segments, (struct listed_segment){name->number, segment.header});
        else if (r == -ENOEXEC)
            foreign = *reason;
        else if (r != -ENOENT && r != -EBADMSG)
            return r;
    }
    /* A disk may have moved to another kind of machine, whose daemon has added to it since. */
    return foreign.text[0] && !ret->segments.count ? refuse(reason, -ENOEXEC, "%s", foreign.text)
                                                   : 0;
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

size_t journal_reader_seek(const struct journal_reader *journal, size_t segment, uint64_t time)
{
    while (journal_reader_same_boot(journal, segment, segment + 1))
        segment++;
    while (journal_reader_same_boot(journal, segment, segment - 1) &&
           journal->segments.items[segment].header.created > time)
        segment--;
    return segment;
}

static int compare_histories(const struct process_history *a, const struct process_history *b)
{
    return COMPARE(a->id.pid, b->id.pid) ?: process_id_before(&a->id, &b->id) ? -1 : 1;
}

static void find_ancestors(const struct reading *reading, struct ancestry *ancestry)
{
    const struct journal_reader *journal = reading->journal;
    struct reason reason;

    for (size_t i = reading->query->first_segment; reading_needs(reading, i); i++) {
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

void journal_reader_prepare(struct journal_reader *journal)
{
    HASH_SORT(journal->histories, compare_histories);
    for (struct process_history *history = journal->histories; history; history = history->hh.next)
        history_prepare(history);
}

static int read_segments(struct journal_reader *journal, const struct journal_query *query,
                         bool all_tables, struct reason *reason)
{
    CLEANUP(ancestry_free) struct ancestry ancestry = ancestry_new();
    CLEANUP(reading_free) struct reading reading = reading_new(journal, query);

    reading.ancestry = all_tables ? NULL : &ancestry;
    forget(journal);
    if (query->wants != wants_none)
        find_ancestors(&reading, &ancestry);

    int r = reading_read_segments(&reading, reason);

    reading_add_hole(&reading);
    journal_reader_prepare(journal);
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
    query->first_segment = journal_reader_seek(journal, query->first_segment, query->times.since);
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
