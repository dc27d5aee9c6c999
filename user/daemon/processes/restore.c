#include "daemon/processes/restore.h"

#include "journal/journal_reader.h"

/* How much older than the last mark an event in the ring can be. */
#define REPLAY_MAX (10 * SECOND)

/* If it continues, the ring still has the last events of a process that has gone meanwhile. */
static void restore(struct process_tracker *tracker, const struct process_history *history,
                    bool continues)
{
    struct kernel *kernel = tracker->services->kernel;
    CLEANUP(table_free) struct table table = {};
    struct task_info task = {};
    bool runs = kernel_find_task(kernel, (pid_t)history->id.pid, &task) == 0 &&
                process_id_equal(&task.process, &history->id);

    if ((!runs && !continues) || process_set_find(tracker->processes, (pid_t)history->id.pid))
        return;
    TABLE_FOREACH (range, &history->latest) {
        const struct runtime *runtime = runtime_find(range->symbol->class->runtime);
        struct record record = range_as_record(range);

        if (continues || (runtime && !runtime->rundown))
            table_apply(&table, &record);
    }
    if (table.count == 0 || (!continues && kernel_watch(kernel, &history->id) < 0))
        return;

    struct process *process = process_tracker_add(tracker, &history->id, runs ? task.uid : 0);

    if (runs)
        process_set_command(process, task.comm);
    process_restore(process, &table);
}

static void skip_journalled(struct process_tracker *tracker, const struct journal_reader *journal)
{
    struct already_journalled past = {journal->covered.items[journal->covered.count - 1].until};

    VECTOR_FOREACH (ending, &journal->endings)
        if (ending->time + REPLAY_MAX > past.until)
            VECTOR_PUSH(&past.ended, ending->process);
    process_tracker_skip(tracker, past);
}

bool restore_processes(struct process_tracker *tracker, bool continues)
{
    CLEANUP(journal_reader_free) struct journal_reader journal = {.directory = -1};
    struct boot_id boot = boot_id_current();
    struct reason reason;
    int r = journal_reader_open(tracker->services->options->state_directory, &journal, &reason);
    size_t last = journal.segments.count - 1;

    if (r == 0 && journal.segments.count &&
        boot_id_equal(&journal.segments.items[last].header.boot, &boot))
        r = journal_reader_read_latest(&journal, last, &reason);
    if (r < 0)
        log_message("cannot carry on from the journal: %s", reason.text);
    continues &= r == 0 && journal.covered.count;
    if (journal.covered.count)
        skip_journalled(tracker, &journal);
    if (journal.damage.text[0] && !continues)
        log_message("in the journal, %s", journal.damage.text);
    for (const struct process_history *history = journal.histories; history;
         history = history->hh.next)
        restore(tracker, history, continues);
    return continues;
}
