#include "daemon/processes/restore.h"

#include "journal/journal_reader.h"

/* How much older than the last mark an event in the ring can be. */
#define REPLAY_MAX (10 * SECOND)

static bool has_stayed_idle(struct kernel *kernel, const struct process_history *history,
                            uint64_t until)
{
    const struct proof *proof = &history->proof;

    return proof->cpu_time && proof->cpu_read <= until &&
           proof->cpu_time == kernel_cpu_time(kernel, (pid_t)history->id.pid);
}

static bool has_rundown(const char *name)
{
    const struct runtime *runtime = runtime_find(name);

    return runtime && runtime->rundown;
}

/* A copy of the names that a rundown may yet confirm. It shares what it can. */
static struct table confirmable_names(const struct table *all)
{
    AUTO_VECTOR runtime_name_list names = {};
    size_t confirmable = 0;

    table_list_runtimes(all, &names);
    VECTOR_FOREACH (name, &names)
        confirmable += has_rundown(*name);

    struct table table = confirmable ? table_copy(all) : (struct table){};

    if (confirmable && confirmable < names.count)
        TABLE_FOREACH (range, all)
            if (!has_rundown(range->symbol->class->runtime))
                table_apply(&table, &(struct record){NEVER, range->start, range->size,
                                                     .op = RECORD_WITHDRAW});
    return table;
}

/* If it continues, the ring still has the last events of a process that has gone meanwhile. */
static void restore(struct process_tracker *tracker, const struct process_history *history,
                    struct earlier_proof earlier)
{
    struct kernel *kernel = tracker->services->kernel;
    struct task_info task;

    if (process_set_find(tracker->processes, (pid_t)history->id.pid))
        return;
    if ((earlier.continues ? 0 : kernel_watch(kernel, &history->id)) < 0)
        return;
    if (kernel_find_image(kernel, &history->id, &task) < 0)
        task = (struct task_info){history->id};

    bool idle = has_stayed_idle(kernel, history, earlier.until);
    CLEANUP(table_free)
    struct table table = earlier.continues || idle ? table_copy(&history->latest)
                                                   : confirmable_names(&history->latest);

    earlier.proof = history->proof;
    earlier.proof.cpu_time = idle ? earlier.proof.cpu_time : 0;
    process_tracker_restore(tracker, &task, &table, &earlier);
}

static void skip_journalled(struct process_tracker *tracker, const struct journal_reader *journal,
                            uint64_t until)
{
    struct already_journalled past = {until};

    VECTOR_FOREACH (ending, &journal->endings)
        if (ending->time + REPLAY_MAX > past.until)
            VECTOR_PUSH(&past.ended, ending->process);
    process_tracker_skip(tracker, past);
}

bool restore_processes(struct process_tracker *tracker, bool probes_stayed)
{
    const struct services *services = tracker->services;
    CLEANUP(journal_reader_free) struct journal_reader journal = {.directory = -1};
    struct boot_id boot = boot_id_current();
    struct reason reason;
    int r = journal_reader_open(services->options->state_directory, &journal, &reason);
    size_t last = journal.segments.count - 1;

    if (r == 0 && journal.segments.count &&
        boot_id_equal(&journal.segments.items[last].header.boot, &boot))
        r = journal_reader_read_latest(&journal, last, &reason);
    if (r < 0)
        log_message("cannot carry on from the journal: %s", reason.text);
    if (r < 0 || journal.covered.count == 0)
        return false;

    uint64_t lost_since = kernel_unjournalled(services->kernel);
    struct earlier_proof earlier = {
        .until = MIN(journal.covered.items[journal.covered.count - 1].until, lost_since ?: NEVER),
        .continues = probes_stayed && !lost_since,
    };

    if (lost_since)
        log_message("the daemon before ended with events that it had not journalled; names from "
                    "that time are withdrawn");
    else if (journal.damage.text[0] && !earlier.continues)
        log_message("in the journal, %s", journal.damage.text);
    skip_journalled(tracker, &journal, earlier.until);
    for (const struct process_history *history = journal.histories; history;
         history = history->hh.next)
        restore(tracker, history, earlier);
    return earlier.continues;
}
