#include "daemon/processes/process.h"

#include <stdarg.h>

#define RUNTIMES_MAX 1024
#define ASSURED_BYTES (4 * MIB)   /* each process may have this much, even past --total-memory */
#define ASSURED_TOTAL (512 * MIB) /* how far past */
#define FREED_KEPT 65536          /* or as many as there are live ranges */

#define NOTIFY(set, event, ...)                  \
    VECTOR_FOREACH (observer, &(set)->observers) \
        if ((*observer)->event)                  \
    (*observer)->event(*observer, __VA_ARGS__)

void process_set_init(struct process_set *set, const struct options *options)
{
    *set = (struct process_set){options, TAILQ_HEAD_INITIALIZER(set->all)};
}

void process_set_observe(struct process_set *set, struct process_observer *observer)
{
    VECTOR_PUSH(&set->observers, observer);
}

struct process *process_set_find(const struct process_set *set, pid_t pid)
{
    struct process *process;

    HASH_FIND(hh, set->running, &pid, sizeof(pid), process);
    return process;
}

size_t process_set_count_ended(const struct process_set *set)
{
    return set->count - HASH_COUNT(set->running);
}

void process_set_note_pid_reuse(struct process_set *set, const struct process_id *id)
{
    NOTIFY(set, pid_reused, id);
}

void process_begin(struct process *process, struct process_set *set, const struct process_id *id,
                   uid_t uid)
{
    *process = (struct process){set, *id, uid, .proof = NO_PROOF};
    TAILQ_INSERT_TAIL(&set->all, process, link);
    HASH_ADD(hh, set->running, id.pid, sizeof(id->pid), process);
    set->count++;
    NOTIFY(set, began, process);
}

void process_end(struct process *process, uint64_t time)
{
    process->ended = time;
    HASH_DEL(process->set->running, process);
}

void process_release(struct process *process)
{
    NOTIFY(process->set, ended, process);
    VECTOR_FOREACH (runtime, &process->runtimes)
        loaded_runtime_free(*runtime);
    process->set->count--;
    TAILQ_REMOVE(&process->set->all, process, link);
    table_free(&process->table);
    free(process->runtimes.items);
}

struct loaded_runtime *process_load_runtime(struct process *process, struct probed_build *probed,
                                            uint64_t bias)
{
    VECTOR_FOREACH (runtime, &process->runtimes)
        if ((*runtime)->probed == probed && (*runtime)->instance.bias == bias &&
            !(*runtime)->unmapped)
            return *runtime;
    if (process->runtimes.count == RUNTIMES_MAX)
        return NULL;
    return *VECTOR_PUSH(&process->runtimes, loaded_runtime_new(probed, bias));
}

void process_drop_unmapped(struct process *process)
{
    size_t kept = 0;

    VECTOR_FOREACH (runtime, &process->runtimes) {
        if ((*runtime)->unmapped)
            loaded_runtime_free(*runtime);
        else
            process->runtimes.items[kept++] = *runtime;
    }
    process->runtimes.count = kept;
}

void process_set_command(struct process *process, const char command[COMM_SIZE])
{
    memcpy(process->command, command, sizeof(process->command) - 1);
}

void process_set_owner(struct process *process, uid_t uid)
{
    if (process->uid == uid)
        return;
    process->uid = uid;
    NOTIFY(process->set, changed, process);
}

void process_log(const struct process *process, const char *format, ...)
{
    char text[2 * REASON_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    log_message("pid %u (%s): %s", process->id.pid, process->command, text);
}

static size_t room_under(size_t limit, size_t used)
{
    return limit - MIN(limit, used);
}

size_t process_make_room(struct process *process)
{
    const struct options *options = process->set->options;
    struct table *table = &process->table;

    if (table->freed > MAX(FREED_KEPT, table->count - table->freed) ||
        (table->freed > table->count / 8 && table->bytes > options->process_memory / 8 * 7)) {
        table_prune(table, NEVER);
        NOTIFY(process->set, changed, process);
    }

    size_t total = table_bytes_of_all(), excess = room_under(total, options->total_memory);
    size_t assured = excess < ASSURED_TOTAL ? room_under(ASSURED_BYTES, table->bytes) : 0;

    return MIN(room_under(options->process_memory, table->bytes),
               MAX(room_under(options->total_memory, total), assured));
}

void process_apply(struct process *process, const struct record *record)
{
    /* It was on its way when detail ended. */
    if (!process->detailed && record->symbol && record->symbol->class->kind == KIND_INTERPRETED)
        return;

    enum table_change change = table_apply(&process->table, record);

    NOTIFY(process->set, applied, process, record, change);
}

void process_note_batch_applied(struct process *process)
{
    NOTIFY(process->set, batch_applied, process);
}

void process_note_gap(struct process *process, const struct gap *gap)
{
    NOTIFY(process->set, gap, process, gap);
}

void process_forget_interpreted(struct process *process)
{
    CLEANUP(table_free) struct table table = table_copy(&process->table);
    uint64_t now = clock_now();

    TABLE_FOREACH (range, &table)
        if (range->symbol->class->kind == KIND_INTERPRETED)
            process_apply(process,
                          &(struct record){now, range->start, range->size, .op = RECORD_WITHDRAW});
}

void process_set_detailed(struct process *process, bool detailed)
{
    if (process->detailed == detailed)
        return;
    process->detailed = detailed;
    if (detailed) {
        NOTIFY(process->set, detail_began, process);
    } else {
        process_forget_interpreted(process);
    }
}

void process_set_proof(struct process *process, const struct proof *proof)
{
    const struct proof *old = &process->proof;

    if (old->unconfirmed_since == proof->unconfirmed_since && old->cpu_time == proof->cpu_time &&
        old->complete == proof->complete)
        return;
    process->proof = *proof;
    NOTIFY(process->set, proof_changed, process);
}

void process_inherit(struct process *child, const struct process *parent)
{
    child->table = table_copy(&parent->table);
    NOTIFY(child->set, forked, child, parent);
    if (parent->detailed && !child->detailed)
        process_forget_interpreted(child);
    if (child->detailed && !parent->detailed) {
        NOTIFY(child->set, detail_began, child);
    }
}

void process_restore(struct process *process, const struct table *table)
{
    process->table = table_copy(table);
    NOTIFY(process->set, changed, process);
}
