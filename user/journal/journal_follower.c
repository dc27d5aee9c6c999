#include "journal/journal_follower.h"

#include "base/clock.h"

static bool wants_all(pid_t pid, const void *context)
{
    return true;
}

void journal_follower_init(struct journal_follower *follower, const char *state_directory)
{
    *follower = (struct journal_follower){
        {state_directory, -1}, {.times.until = NEVER, .wants = wants_all}, {.open.fd = -1}};
}

void journal_follower_free(struct journal_follower *follower)
{
    reading_free(&follower->reading);
    journal_reader_free(&follower->journal);
}

static bool has_other_segment(const struct journal_follower *follower)
{
    AUTO_VECTOR segment_name_list names = {};

    return follower->reading.open.fd < 0 ||
           (segment_list(follower->journal.directory, &names) == 0 && names.count &&
            names.items[names.count - 1].number != follower->reading.open.number);
}

/* A segment begins with a snapshot, so the last one or two tell all. */
static int read_anew(struct journal_follower *follower, uint64_t since, struct reason *reason)
{
    struct journal_reader *journal = &follower->journal;
    const char *state_directory = journal->state_directory;

    journal_follower_free(follower);
    journal_follower_init(follower, state_directory);
    follower->query.times.since = since;

    int r = journal_reader_open(state_directory, journal, reason);

    if (r < 0 || !journal->segments.count)
        return r;
    follower->query.first_segment =
        journal_reader_seek(journal, journal->segments.count - 1, since);
    follower->reading = reading_new(journal, &follower->query);
    return reading_read_segments(&follower->reading, reason);
}

static void forget_before(struct journal_reader *journal, uint64_t time)
{
    struct process_history *history, *next;

    HASH_ITER (hh, journal->histories, history, next) {
        if (history->ended > time) {
            history->gaps.count--; /* the provisional one */
            history_forget_before(history, time);
        } else {
            HASH_DEL(journal->histories, history);
            history_free(history);
        }
    }
    journal->readings.count = 0;
}

int journal_follower_update(struct journal_follower *follower, uint64_t since,
                            struct reason *reason)
{
    struct journal_reader *journal = &follower->journal;
    int r = 0;

    if (has_other_segment(follower)) {
        r = read_anew(follower, since, reason);
    } else {
        forget_before(journal, since);
        follower->query.times.since = since;
        reading_go_on(&follower->reading);
    }
    for (struct process_history *history = journal->histories; history;
         history = history->hh.next) {
        uint64_t vouched = MIN(follower->reading.settled, history->proof.unconfirmed_since);

        VECTOR_PUSH(&history->gaps, (struct gap){vouched, NEVER, 0, UINT64_MAX});
    }
    journal_reader_prepare(journal);
    return r;
}
