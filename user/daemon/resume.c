#include "daemon/resume.h"

#include "daemon/intake.h"
#include "daemon/options.h"
#include "daemon/process.h"
#include "journal/journal_reader.h"

#define REPLAY_MAX                                                                 \
    (10 * SECOND) /* how much older than the last mark an event in the ring can be \
                   */

/* If it continues, the ring still has the last events of a process that has gone meanwhile. */
static void resume(const struct process_history *history, bool continues)
{
    CLEANUP(table_free) struct table table = {};
    struct task_info task = {};
    bool runs = kernel_find_task((pid_t)history->id.pid, &task) == 0 &&
                process_id_equal(&task.process, &history->id);

    if ((!runs && !continues) || process_find((pid_t)history->id.pid))
        return;
    TABLE_FOREACH (range, &history->latest) {
        const struct runtime *runtime = runtime_find(range->symbol->class->runtime);
        struct record record = range_as_record(range);

        if (continues || (runtime && !runtime->rundown))
            table_apply(&table, &record);
    }
    if (table.count == 0 || (!continues && kernel_watch(&history->id) < 0))
        return;

    struct process *process = process_new(&history->id, runs ? task.uid : 0);

    if (runs)
        process_describe(process, &task);
    process_restore(process, &table);
}

static void tell_intake(const struct journal_reader *journal)
{
    struct intake_past past = {journal->covered.items[journal->covered.count - 1].until};

    VECTOR_FOREACH (ending, &journal->endings)
        if (ending->time + REPLAY_MAX > past.settled)
            VECTOR_PUSH(&past.gone, ending->process);
    intake_carry_on(past);
}

bool resume_processes(bool continues)
{
    CLEANUP(journal_reader_free) struct journal_reader journal = {.directory = -1};
    struct boot_id boot = boot_id_current();
    struct reason reason;
    int r = journal_reader_open(options.state_directory, &journal, &reason);
    size_t last = journal.segments.count - 1;

    if (r == 0 && journal.segments.count &&
        boot_id_equal(&journal.segments.items[last].header.boot, &boot))
        r = journal_reader_read_latest(&journal, last, &reason);
    if (r < 0)
        log_message("cannot carry on from the journal: %s", reason.text);
    continues &= r == 0 && journal.covered.count;
    if (journal.covered.count)
        tell_intake(&journal);
    if (journal.damage.text[0] && !continues)
        log_message("in the journal, %s", journal.damage.text);
    for (const struct process_history *history = journal.histories; history;
         history = history->hh.next)
        resume(history, continues);
    return continues;
}
