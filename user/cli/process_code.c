#include "cli/process_code.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/client.h"

const char *process_code_directory;

static const char *sync_journal(const pid_list *pids, bool detail)
{
    AUTO(json_decref) json_t *status = NULL;

    if (client_daemon_is_running() && client_status(&status) == 0) {
        const char *used = text_of(json_object_get(status, "journal"), "state_directory");

        process_code_directory = process_code_directory ?: xstrdup(used);
        if (client_sync(pids, detail, MINUTE) < 0)
            log_message("going on with the journal as it is");
    }
    return process_code_directory ?: STATE_DIRECTORY;
}

const char *process_code_sync_journal(const pid_list *profiled)
{
    return sync_journal(profiled, true);
}

static bool is_pid(pid_t pid, const void *context)
{
    return pid == *(const pid_t *)context;
}

/* Looks through the segments from the newest back. */
static int find_last(struct journal_reader *journal, pid_t pid, bool whole,
                     struct process_history **ret, struct reason *reason)
{
    struct journal_query query = {journal->segments.count, {}, is_pid, &pid};
    uint64_t until;
    int r = 0;

    while (r == 0 && !*ret && query.first_segment--) {
        r = journal_reader_read(journal, &query, reason);
        *ret = journal_reader_history(journal, pid, NEVER, &until);
    }
    if (r < 0 || !*ret || !whole)
        return r;
    query.times = (struct interval){(*ret)->id.start_time, (*ret)->ended};
    r = journal_reader_read_about(journal, STAMP_MONOTONIC, &query, reason);
    *ret = journal_reader_history(journal, pid, query.times.until - 1, &until)
               ?: journal_reader_history(journal, pid, NEVER, &until);
    return r;
}

static int find_at(struct journal_reader *journal, pid_t pid, const struct moment *at,
                   struct process_history **ret, struct reason *reason)
{
    struct journal_query query = {
        journal_reader_segment_at(journal, at->clock == STAMP_REALTIME ? at->time : NEVER),
        {at->time, at->time},
        is_pid,
        &pid};
    int r = journal_reader_read_about(journal, at->clock, &query, reason);
    uint64_t time = query.times.since, until;

    if (r < 0)
        return r;
    if (!journal_reader_coverage(journal, (struct interval){time, time + 1}))
        return refuse(
            reason, -ENODATA,
            "it does not cover that time: no jitsymd was running, or that part has expired");
    *ret = journal_reader_history(journal, pid, time, &until);
    if (*ret)
        history_advance(*ret, time);
    return 0;
}

struct process_history *process_code_history(pid_t pid, const struct moment *at, bool whole,
                                             struct journal_reader *journal)
{
    const char *directory = sync_journal(&(pid_list){&pid, 1}, whole);
    struct process_history *history = NULL;
    struct reason reason;
    int r = journal_reader_open(directory, journal, &reason);

    if (r == 0 && journal->segments.count)
        r = at->time ? find_at(journal, pid, at, &history, &reason)
                     : find_last(journal, pid, whole, &history, &reason);
    if (r < 0) {
        log_message("pid %d: cannot use the journal in %s: %s", pid, directory, reason.text);
        return NULL;
    }
    if (journal->damage.text[0])
        log_message("in the journal, %s", journal->damage.text);
    if (!history)
        log_message(
            "pid %d: no such process%s in the journal; jitsym status lists those that are served",
            pid, at->time ? " at that time" : "");
    return history;
}

static bool has_gone(pid_t pid)
{
    AUTO_FREE char *path = xprintf("/proc/%d/status", pid);
    AUTO_BUFFER struct buffer status = {};

    read_file_at(AT_FDCWD, path, &status, MIB);
    return (kill(pid, 0) < 0 && errno == ESRCH) ||
           (strstr(status.data, "\nState:\tZ") && strstr(status.data, "\nThreads:\t1\n"));
}

int process_code_load(pid_t pid, const struct moment *at, struct table *table)
{
    if (at->time || has_gone(pid)) {
        CLEANUP(journal_reader_free) struct journal_reader journal = {.directory = -1};
        const struct process_history *history = process_code_history(pid, at, false, &journal);

        if (history)
            *table = at->time ? history_table(history) : table_copy(&history->latest);
        return history ? 0 : -ESRCH;
    }

    int r = client_symbols(pid, table);

    if (r != -ESRCH)
        return r;

    AUTO_FREE char *path = xprintf("/proc/%d/maps", pid);
    AUTO_CLOSE int maps = open(path, O_RDONLY | O_CLOEXEC);

    if (maps < 0 && errno == EACCES)
        return log_error(r, "pid %d is another user's, or is privileged; run this with sudo", pid);
    return log_error(r, "pid %d: jitsymd knows no runtime in it; see jitsym doctor %d", pid, pid);
}
