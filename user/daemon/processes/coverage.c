#include "daemon/processes/coverage.h"

#include "base/text.h"
#include "daemon/probes/probed_file.h"

#define NO_LIST "it is older than its probes, and keeps no list of its code"

static const struct runtime *ops_of(const struct loaded_runtime *runtime)
{
    return runtime->probed->build->runtime;
}

void coverage_free(struct coverage *coverage)
{
    free(coverage->orphans.items);
}

void coverage_restore(struct coverage *coverage, const struct earlier_proof *earlier)
{
    coverage->earlier = *earlier;
    coverage->orphaned_since =
        MIN(earlier->proof.unconfirmed_since, earlier->continues ? NEVER : earlier->until);
    table_list_runtimes(&coverage->queue->process->table, &coverage->orphans);
    coverage_publish(coverage);
}

void coverage_add_runtime(struct coverage *coverage, struct loaded_runtime *runtime)
{
    const struct earlier_proof *earlier = &coverage->earlier;
    const struct probed_file *file = loaded_runtime_file(runtime);
    uint64_t attached = file ? probed_file_attached(file, &coverage->queue->process->id) : 0;
    /* The daemon before may have taken probes out just before it was killed. */
    bool unbroken = earlier->continues && attached && attached <= earlier->until;

    if (earlier->until && !ops_of(runtime)->rundown) {
        runtime->inherited = true;
        if (!unbroken || !earlier->proof.complete || coverage->queue->process->dropped)
            reason_set(&runtime->doubt,
                       "an earlier jitsymd, or the time since, missed some of its code");
    }
    VECTOR_FOREACH (name, &coverage->orphans) {
        if (!text_equal(*name, ops_of(runtime)->name) ||
            !build_is_supported(runtime->probed->build))
            continue;
        *name = coverage->orphans.items[--coverage->orphans.count];
        runtime->unconfirmed_since =
            MIN(coverage->orphaned_since, unbroken || !earlier->until ? NEVER : earlier->until);
        return;
    }
}

void coverage_inherit(struct coverage *child, const struct coverage *parent, uint64_t time)
{
    struct process *process = child->queue->process;

    VECTOR_FOREACH (name, &parent->orphans)
        VECTOR_PUSH(&child->orphans, *name);
    child->orphaned_since = MIN(parent->orphaned_since, time);
    VECTOR_FOREACH (item, &parent->queue->process->runtimes) {
        const struct loaded_runtime *runtime = *item;
        struct loaded_runtime *copy =
            runtime->unmapped
                ? NULL
                : process_load_runtime(process, runtime->probed, runtime->instance.bias);

        if (!copy)
            continue;
        copy->under_way = runtime->under_way;
        copy->had_probes = runtime->had_probes;
        copy->unfit = runtime->unfit;
        copy->doubt = runtime->doubt;
        copy->note = copy->instance.note = runtime->note;
        copy->inherited = true;
        copy->unconfirmed_since = runtime->unconfirmed_since;

        const struct probed_file *file = loaded_runtime_file(runtime);
        uint64_t attached = file ? probed_file_attached(file, &process->id) : 0;

        /* Probes for all processes follow a fork, and a process's own come later. */
        if (!file || (runtime->probed_since && attached && attached <= time))
            continue;
        if (ops_of(runtime)->rundown)
            copy->unconfirmed_since = MIN(copy->unconfirmed_since, time);
        else if (!copy->doubt.text[0])
            reason_set(&copy->doubt, NO_LIST);
    }
}

/* Without a rundown, only the proof that the process has not run can confirm its names. */
static void confirm_without_rundown(struct coverage *coverage, struct loaded_runtime *runtime)
{
    struct decode_queue *queue = coverage->queue;
    uint64_t earlier = coverage->earlier.proof.cpu_time, since = runtime->unconfirmed_since;

    runtime->unconfirmed_since = NEVER;
    if (since != NEVER && (!earlier || earlier != kernel_cpu_time(queue->context->services->kernel,
                                                                  (pid_t)queue->process->id.pid)))
        decode_queue_add_gap(queue, &(struct gap){since, clock_now(), 0, UINT64_MAX}, NO_LIST);
}

void coverage_begin(struct coverage *coverage, struct loaded_runtime *runtime, uint64_t time,
                    uint64_t since)
{
    const struct process *process = coverage->queue->process;
    struct task_info task;

    decode_queue_add_break(coverage->queue);
    runtime->probed_since = runtime->verified = time;
    runtime->under_way = runtime->had_probes = true;
    runtime->next_rundown = 0;
    loaded_runtime_ask_rundown(runtime, since);
    if (ops_of(runtime)->rundown)
        return;
    confirm_without_rundown(coverage, runtime);
    if (runtime->inherited || runtime->doubt.text[0])
        return;

    int r = kernel_find_image(coverage->queue->context->services->kernel, &process->id, &task);

    if (process->id.start_time < time)
        reason_set(&runtime->doubt, NO_LIST);
    else if (r == 0 ? task.flags & TASK_FORKED : r != -ESRCH)
        reason_set(&runtime->doubt, "its fork was not seen, and it keeps no list of its code");
    else if (process->dropped)
        reason_set(&runtime->doubt, "some of its events were lost");
}

void coverage_end(struct coverage *coverage, struct loaded_runtime *runtime, uint64_t time,
                  const char *cause)
{
    struct gap gap = {time, clock_now(), 0, UINT64_MAX};

    runtime->probed_since = 0;
    coverage->cpu_time = coverage->cpu_read = 0;
    if (!ops_of(runtime)->rundown) {
        decode_queue_add_gap(coverage->queue, &gap, cause);
        return;
    }
    decode_queue_add_break(coverage->queue);
    runtime->unconfirmed_since = MIN(runtime->unconfirmed_since, time);
    runtime->next_poll = 0;
    /* Some probes may have gone on, and no rundown can put right what their events replaced. */
    process_note_gap(coverage->queue->process, &gap);
}

void coverage_drop_runtime(struct coverage *coverage, struct loaded_runtime *runtime)
{
    runtime->unmapped = true;
    if (runtime->unconfirmed_since == NEVER)
        return;
    coverage->orphaned_since =
        MIN(runtime->unconfirmed_since, coverage->orphans.count ? coverage->orphaned_since : NEVER);
    VECTOR_PUSH(&coverage->orphans, ops_of(runtime)->name);
}

void coverage_withdraw_orphans(struct coverage *coverage)
{
    struct process *process = coverage->queue->process;
    CLEANUP(table_free) struct table table = table_copy(&process->table);
    uint64_t since = MIN(coverage->orphaned_since, coverage->earlier.until ?: NEVER);

    TABLE_FOREACH (range, &table)
        VECTOR_FOREACH (name, &coverage->orphans)
            if (text_equal(*name, range->symbol->class->runtime))
                process_apply(process, &(struct record){MAX(range->time, since), range->start,
                                                        range->size, .op = RECORD_WITHDRAW});
    /* Names do not say which copy of a runtime they came from, so the others' have gone too. */
    VECTOR_FOREACH (runtime, &process->runtimes) {
        VECTOR_FOREACH (name, &coverage->orphans) {
            if ((*runtime)->unmapped || !text_equal(*name, ops_of(*runtime)->name))
                continue;
            reason_set(&(*runtime)->doubt, "another copy of its runtime was unloaded unseen");
            loaded_runtime_ask_rundown(*runtime, clock_now());
        }
    }
    coverage->orphans.count = 0;
    decode_queue_wake(coverage->queue);
}

void coverage_publish(struct coverage *coverage)
{
    struct process *process = coverage->queue->process;
    struct proof proof = {coverage->orphans.count ? coverage->orphaned_since : NEVER};
    bool needs_cpu_time = false, in_doubt = false;

    VECTOR_FOREACH (runtime, &process->runtimes) {
        if ((*runtime)->unmapped)
            continue;
        proof.unconfirmed_since = MIN(proof.unconfirmed_since, (*runtime)->unconfirmed_since);
        needs_cpu_time |= !ops_of(*runtime)->rundown;
        in_doubt |=
            !ops_of(*runtime)->rundown && ((*runtime)->doubt.text[0] || !(*runtime)->probed_since);
    }
    if (needs_cpu_time) {
        proof.cpu_time = coverage->cpu_time;
        proof.cpu_read = coverage->cpu_read;
    }
    proof.complete = needs_cpu_time ? !in_doubt
                                    : process->runtimes.count == 0 && !process->dropped &&
                                          coverage->earlier.proof.complete;
    /* A queued gap has yet to reach the journal, so the proof may only get weaker meanwhile. */
    if (!TAILQ_EMPTY(&coverage->queue->batches) &&
        process->proof.unconfirmed_since < proof.unconfirmed_since && needs_cpu_time)
        proof.unconfirmed_since = process->proof.unconfirmed_since;
    if (!coverage->queue->awaiting_parent)
        process_set_proof(process, &proof);
}
