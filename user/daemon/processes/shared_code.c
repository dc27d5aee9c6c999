#include "daemon/processes/shared_code.h"

static struct shared_code *shared_code_of(struct process_observer *observer)
{
    return CONTAINER_OF(observer, struct shared_code, observer);
}

static bool has_mapping(const struct process *process, const struct shared_mapping *mapping)
{
    VECTOR_FOREACH (runtime, &process->runtimes)
        if (mapping->end && shared_mapping_equal(&(*runtime)->shared, mapping))
            return true;
    return false;
}

bool shared_code_is_used(const struct process *process)
{
    VECTOR_FOREACH (runtime, &process->runtimes)
        if ((*runtime)->shared.end)
            return true;
    return false;
}

bool shared_code_is_common(const struct process *a, const struct process *b)
{
    VECTOR_FOREACH (runtime, &a->runtimes)
        if (a != b && has_mapping(b, &(*runtime)->shared))
            return true;
    return false;
}

bool shared_code_join(struct process *process, struct loaded_runtime *runtime)
{
    const struct shared_mapping *mapping = &runtime->instance.shared;
    const struct process *other;

    if (shared_mapping_equal(&runtime->shared, mapping))
        return false;
    TAILQ_FOREACH (other, &process->set->all, link)
        if (has_mapping(other, mapping))
            break;
    for (const struct range *range = other ? table_next(&other->table, mapping->start) : NULL;
         range && range->start < mapping->end;
         range = table_next(&other->table, range_end(range))) {
        struct record record = range_as_record(range);

        if (!(range->flags & RECORD_FREED))
            process_apply(process, &record);
    }
    /* The first of a family to be found may have forked before that. */
    if (!other)
        scan_queue_add_changed(runtime->probed->set->services->scans);
    runtime->shared = *mapping;
    return other;
}

/* Applies the record's part within the mapping to all that have that, except `from`. */
static void forward(struct shared_code *shared, const struct shared_mapping *mapping,
                    const struct process *from, struct record record)
{
    uint64_t start = MAX(record.start, mapping->start);
    uint64_t end = MIN(record_end(&record), mapping->end);
    struct process *other;

    if (record.op == RECORD_LOAD && end - start != record.size)
        return;
    record.start = start;
    record.size = end - start;
    shared->forwarding = true;
    TAILQ_FOREACH (other, &shared->processes->all, link)
        if (other != from && has_mapping(other, mapping))
            process_apply(other, &record);
    shared->forwarding = false;
}

static void on_applied(struct process_observer *observer, const struct process *process,
                       const struct record *record, enum table_change change)
{
    struct shared_code *shared = shared_code_of(observer);
    /* Each one's rundown finds what the others have already. */
    bool is_known =
        record->op == RECORD_LOAD && record->flags & RECORD_RUNDOWN && change == TABLE_UNCHANGED;

    VECTOR_FOREACH (item, &process->runtimes) {
        struct loaded_runtime *runtime = *item;

        if (record->start >= runtime->shared.end || record_end(record) <= runtime->shared.start)
            continue;
        if (record->op == RECORD_UNLOAD)
            runtime->shared_freed = MAX(runtime->shared_freed, record->time);
        if (shared->forwarding || is_known)
            continue;
        forward(shared, &runtime->shared, process, *record);
        /* Each one's events are decoded at their own pace, so a free can overtake a load. */
        if (record->op == RECORD_LOAD && record->time < runtime->shared_freed)
            forward(shared, &runtime->shared, NULL,
                    (struct record){runtime->shared_freed, record->start, record->size,
                                    .op = RECORD_UNLOAD});
        /* So can a gap, in which it may have been freed. */
        if (record->op == RECORD_LOAD && record->time < runtime->shared_lost) {
            forward(shared, &runtime->shared, NULL,
                    (struct record){runtime->shared_lost, record->start, record->size,
                                    .op = RECORD_WITHDRAW});
            loaded_runtime_ask_rundown(runtime, record->time);
        }
    }
}

static void on_gap(struct process_observer *observer, const struct process *process,
                   const struct gap *gap)
{
    const struct process *other;

    if (!shared_code_is_used(process))
        return;
    TAILQ_FOREACH (other, &process->set->all, link)
        VECTOR_FOREACH (runtime, &other->runtimes)
            if (has_mapping(process, &(*runtime)->shared))
                (*runtime)->shared_lost = MAX((*runtime)->shared_lost, gap->until);
}

static void on_batch_applied(struct process_observer *observer, const struct process *process)
{
    struct shared_code *shared = shared_code_of(observer);
    struct process *other;

    if (!shared_code_is_used(process) || shared->forwarding)
        return;
    shared->forwarding = true;
    TAILQ_FOREACH (other, &shared->processes->all, link)
        if (shared_code_is_common(process, other))
            process_note_batch_applied(other);
    shared->forwarding = false;
}

/* A fork leaves a runtime where it was, so any relative passes this, and hardly anything else. */
static bool is_relative(const struct loaded_runtime *a, const struct loaded_runtime *b)
{
    return a->probed == b->probed && a->instance.bias == b->instance.bias;
}

/* Until now the child had no table that records could go to. */
static void on_forked(struct process_observer *observer, const struct process *child,
                      const struct process *parent)
{
    VECTOR_FOREACH (ours, &child->runtimes)
        VECTOR_FOREACH (theirs, &parent->runtimes) {
            if (!is_relative(*ours, *theirs))
                continue;
            (*ours)->shared = (*ours)->instance.shared = (*theirs)->shared;
            (*ours)->shared_freed = (*theirs)->shared_freed;
            (*ours)->shared_lost = (*theirs)->shared_lost;
            (*ours)->unseen_since = (*theirs)->unseen_since;
        }
}

/* One rundown will do for all, since its records are forwarded. */
static void doubt_a_relative(struct shared_code *shared, const struct process *ended,
                             const struct loaded_runtime *gone, uint64_t since)
{
    struct process *other;

    TAILQ_FOREACH (other, &shared->processes->all, link) {
        VECTOR_FOREACH (item, &other->runtimes) {
            struct loaded_runtime *runtime = *item;

            if (other->ended || !is_relative(runtime, gone) || !runtime->shared.end ||
                runtime->asleep ||
                (gone->shared.end && !shared_mapping_equal(&runtime->shared, &gone->shared)))
                continue;
            runtime->unseen_since = MIN(runtime->unseen_since, since);
            runtime->unconfirmed_since = MIN(runtime->unconfirmed_since, since);
            shared->needs_poll(other, ended->ended);
            /* Without that, it is not certain that this is the one. */
            if (gone->shared.end)
                return;
        }
    }
}

/* What it compiled without probes, or lost events of, only the others' rundowns can find now. */
static void on_ended(struct process_observer *observer, const struct process *process)
{
    VECTOR_FOREACH (item, &process->runtimes) {
        const struct loaded_runtime *runtime = *item;
        uint64_t since = runtime->unconfirmed_since;

        if (!runtime->instance.build->runtime->shares_code)
            continue;
        if (since == NEVER && (!runtime->probed_since || runtime->doubt.text[0]))
            since = process->id.start_time;
        if (since != NEVER)
            doubt_a_relative(shared_code_of(observer), process, runtime, since);
    }
}

void shared_code_take_doubts(struct process *ended)
{
    const struct process *other;

    VECTOR_FOREACH (ours, &ended->runtimes) {
        if (!(*ours)->instance.build->runtime->shares_code)
            continue;
        TAILQ_FOREACH (other, &ended->set->all, link)
            VECTOR_FOREACH (theirs, &other->runtimes)
                if (is_relative(*ours, *theirs) && !(*theirs)->asleep &&
                    !loaded_runtime_is_polled(*theirs))
                    (*ours)->unconfirmed_since =
                        MIN((*ours)->unconfirmed_since, (*theirs)->unconfirmed_since);
    }
}

void shared_code_init(struct shared_code *shared, struct process_set *processes,
                      void (*needs_poll)(struct process *process, uint64_t since))
{
    *shared = (struct shared_code){
        .observer = {.applied = on_applied,
                     .batch_applied = on_batch_applied,
                     .gap = on_gap,
                     .forked = on_forked,
                     .ended = on_ended},
        .processes = processes,
        .needs_poll = needs_poll,
    };
    process_set_observe(processes, &shared->observer);
}
