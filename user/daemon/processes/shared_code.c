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

bool shared_code_joins(const struct process *a, const struct process *b)
{
    VECTOR_FOREACH (runtime, &a->runtimes)
        if (a != b && has_mapping(b, &(*runtime)->shared))
            return true;
    return false;
}

static void forward(struct shared_code *shared, const struct process *from,
                    const struct shared_mapping *mapping, struct record record)
{
    uint64_t start = MAX(record.start, mapping->start);
    uint64_t end = MIN(record_end(&record), mapping->end);
    struct process *other;

    if (start >= end || (record.op == RECORD_LOAD && end - start != record.size))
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
    if (shared->forwarding || (record->op == RECORD_LOAD && change == TABLE_UNCHANGED))
        return;
    VECTOR_FOREACH (runtime, &process->runtimes)
        if ((*runtime)->shared.end)
            forward(shared, process, &(*runtime)->shared, *record);
}

static void on_batch_applied(struct process_observer *observer, const struct process *process)
{
    struct shared_code *shared = shared_code_of(observer);
    struct process *other;

    if (!shared_code_is_used(process) || shared->forwarding)
        return;
    shared->forwarding = true;
    TAILQ_FOREACH (other, &shared->processes->all, link)
        if (shared_code_joins(process, other))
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
            (*ours)->unseen_since = (*theirs)->unseen_since;
        }
}

static void doubt_relatives(struct shared_code *shared, const struct loaded_runtime *gone,
                            uint64_t since)
{
    struct process *other;

    TAILQ_FOREACH (other, &shared->processes->all, link) {
        VECTOR_FOREACH (runtime, &other->runtimes) {
            if (other->ended || !is_relative(*runtime, gone))
                continue;
            (*runtime)->unseen_since = MIN((*runtime)->unseen_since, since);
            shared->needs_poll(other);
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
            doubt_relatives(shared_code_of(observer), runtime, since);
    }
}

void shared_code_init(struct shared_code *shared, struct process_set *processes,
                      void (*needs_poll)(struct process *process))
{
    *shared = (struct shared_code){
        .observer = {.applied = on_applied,
                     .batch_applied = on_batch_applied,
                     .forked = on_forked,
                     .ended = on_ended},
        .processes = processes,
        .needs_poll = needs_poll,
    };
    process_set_observe(processes, &shared->observer);
}
