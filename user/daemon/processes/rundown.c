#include "daemon/processes/rundown.h"

#include "base/text.h"
#include "daemon/processes/shared_code.h"

#define QUICK_TRIES 3 /* for which `sync` waits */
#define RETRY_STEP (100 * MILLISECOND)
#define REST 4 /* times its duration, so that repairs cannot crowd out decoding */
#define REST_MAX (10 * SECOND)
#define POLL_REST 300 /* times its CPU time, which keeps polling under 1% of a core */
#define POLL_INTERVAL_MIN (250 * MILLISECOND)
#define FAILED_INTERVAL_MAX (10 * MINUTE)

struct rundown rundown_next(struct process *process)
{
    struct rundown next = {.since = NEVER};

    VECTOR_FOREACH (item, &process->runtimes) {
        struct loaded_runtime *runtime = *item;

        if (process->ended || !loaded_runtime_can_run_down(runtime))
            runtime->rundown_since = runtime->detail_since = NEVER;
        if (runtime->rundown_since < next.since)
            next = (struct rundown){runtime, runtime->rundown_since,
                                    runtime->unconfirmed_since != NEVER, .lists_names = true};
        else if (runtime->rundown_since == NEVER && runtime->detail_since < next.since)
            next = (struct rundown){runtime, runtime->detail_since, .lists_detail = true};
    }
    return next;
}

void rundown_prepare(struct rundown *rundown, const struct process *process)
{
    struct loaded_runtime *runtime = rundown->runtime;

    rundown->lists_debug_data = process->detailed && !runtime->debug_data_listed &&
                                runtime->probed->build->runtime->lists_debug_data;
    /* Any name that it leaves out is withdrawn. */
    if (rundown->confirms)
        rundown->lists_detail =
            process->detailed || runtime->probed->build->runtime->detail_is_code;
    VECTOR_FOREACH (other, &process->runtimes)
        if (rundown->confirms && *other != runtime && loaded_runtime_can_run_down(*other) &&
            (*other)->probed->build->runtime == runtime->probed->build->runtime)
            VECTOR_PUSH(&rundown->others, *other);
}

static int list_code(const struct rundown *rundown, struct instance *instance,
                     struct target *target, struct sink *sink)
{
    const struct runtime *ops = instance->build->runtime;
    int r = 0;

    instance->target = target;
    sink_stamp(sink);
    if (rundown->lists_names || rundown->lists_debug_data)
        r = ops->rundown(instance, sink);
    if ((r == 0 || !rundown->lists_names) && rundown->lists_detail && ops->rundown_detail)
        r = ops->rundown_detail(instance, sink) ?: r;
    instance->target = NULL;
    return target->error ?: r;
}

void rundown_run(struct rundown *rundown, struct target *target, struct sink *sink)
{
    uint64_t cpu_before = clock_read(CLOCK_THREAD_CPUTIME_ID);

    sink->flags = RECORD_RUNDOWN;
    rundown->began = clock_now();
    rundown->result = list_code(rundown, &rundown->runtime->instance, target, sink);
    VECTOR_FOREACH (other, &rundown->others)
        rundown->others_failed |= list_code(rundown, &(*other)->instance, target, sink) < 0;
    sink->refused += sink_is_full(sink);
    record_list_sort(&sink->records);
    rundown->cpu_time = clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    log_debug("pid %u: a rundown found %zu pieces of code in %.1f ms%s%s", target->id.pid,
              sink->records.count, (double)rundown->cpu_time / MILLISECOND,
              rundown->result ? ": " : "", rundown->result ? strerror(-rundown->result) : "");
}

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static struct record withdrawal(uint64_t time, uint64_t start, uint64_t size)
{
    return (struct record){time, start, size, .op = RECORD_WITHDRAW};
}

static bool is_same_code(const struct range *old, const struct record *found)
{
    return old && old->start == found->start && old->size == found->size &&
           !(old->flags & RECORD_FREED) && symbol_same_name(old->symbol, found->symbol);
}

/* It came at some unknown time, so the journal must not infer that it was there before. */
static struct record arrival_limit(const struct loaded_runtime *runtime, const struct record *found)
{
    return withdrawal(MIN(found->time, runtime->probed_since ?: NEVER) - 1, found->start,
                      found->size);
}

static void limit_new_code(const struct loaded_runtime *runtime, struct process *process,
                           const record_list *found)
{
    VECTOR_FOREACH (record, found) {
        struct record limit = arrival_limit(runtime, record);

        if (record->op == RECORD_LOAD &&
            !is_same_code(table_find(&process->table, record->start), record))
            process_apply(process, &limit);
    }
}

static void withdraw_unconfirmed(const struct rundown *rundown, struct process *process,
                                 const record_list *found)
{
    const struct loaded_runtime *runtime = rundown->runtime;
    const char *name = runtime->probed->build->runtime->name;
    CLEANUP(record_list_free) record_list stale = {}, fresh = {};
    AUTO_VECTOR address_list confirmed = {};

    VECTOR_FOREACH (record, found) {
        const struct range *old = table_next(&process->table, record->start);
        bool overlaps = old && old->start < record_end(record);

        if (record->op != RECORD_LOAD)
            continue;
        if (is_same_code(old, record))
            VECTOR_PUSH(&confirmed, old->start);
        else if (overlaps || runtime->was_polled)
            VECTOR_PUSH(&fresh, arrival_limit(runtime, record));
    }
    VECTOR_SORT(&confirmed, compare_addresses);
    /* Code that is newer than the rundown came from a process that shares it. */
    TABLE_FOREACH (range, &process->table)
        if (!(range->flags & RECORD_FREED) && text_equal(range->symbol->class->runtime, name) &&
            !(runtime->shared.end && range->time > rundown->began) &&
            !VECTOR_SEARCH(&confirmed, &range->start, compare_addresses))
            VECTOR_PUSH(&stale, withdrawal(MAX(range->time, runtime->unconfirmed_since),
                                           range->start, range->size));
    VECTOR_FOREACH (record, &stale)
        process_apply(process, record);
    VECTOR_FOREACH (record, &fresh)
        process_apply(process, record);
}

static void confirm(struct rundown *rundown, struct process *process, const record_list *found)
{
    struct loaded_runtime *runtime = rundown->runtime;
    uint64_t cpu_before = clock_read(CLOCK_THREAD_CPUTIME_ID);

    withdraw_unconfirmed(rundown, process, found);
    runtime->was_polled = !runtime->probed_since || runtime->probed_since > rundown->began;
    runtime->unconfirmed_since = runtime->was_polled ? rundown->began : NEVER;
    rundown->cpu_time += clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
}

static void note_failure(const struct rundown *rundown, struct process *process)
{
    struct loaded_runtime *runtime = rundown->runtime;
    unsigned failures = runtime->rundown_failures;
    uint64_t now = clock_now();
    int r = rundown->result;

    reason_set(&runtime->doubt, "the code from before the probes cannot be listed: %s",
               r == -EAGAIN ? "it keeps changing" : strerror(-r));
    /* A library that is mapped but not yet relocated reads as nonsense. */
    if (failures < QUICK_TRIES && r != -ETIMEDOUT) {
        runtime->rundown_since = MIN(runtime->rundown_since, rundown->since);
        runtime->next_rundown = now + failures * RETRY_STEP;
    } else {
        runtime->next_poll = MAX(runtime->next_poll,
                                 now + MIN(RETRY_STEP << MIN(failures, 16), FAILED_INTERVAL_MAX));
    }
    if (failures == (r == -ETIMEDOUT || error_is_passing(r) ? 1 : QUICK_TRIES))
        process_log(process, "%s; retrying", runtime->doubt.text);
}

static void conclude_detail(const struct rundown *rundown, struct process *process)
{
    struct loaded_runtime *runtime = rundown->runtime;
    bool failed = rundown->result < 0 && rundown->result != -ESRCH;

    runtime->detail_failures = failed ? runtime->detail_failures + 1 : 0;
    if (failed && runtime->detail_failures < QUICK_TRIES) {
        runtime->next_rundown = clock_now() + runtime->detail_failures * RETRY_STEP;
        return;
    }
    if (runtime->detail_failures == QUICK_TRIES)
        process_log(
            process,
            "its debug data, or its interpreted or precompiled methods, cannot be listed: %s",
            strerror(-rundown->result));
    runtime->detail_since = runtime->detail_asked <= rundown->began
                                ? NEVER
                                : MAX(runtime->detail_since, rundown->began);
}

void rundown_conclude(struct rundown *rundown, struct process *process, const record_list *found)
{
    struct loaded_runtime *runtime = rundown->runtime;
    int r = rundown->result;

    VECTOR_FOREACH (other, &rundown->others)
        if (rundown->others_failed)
            loaded_runtime_ask_rundown(*other, rundown->since);
    free(rundown->others.items);
    runtime->debug_data_listed |= rundown->lists_debug_data && r == 0;
    if (!rundown->lists_names) {
        conclude_detail(rundown, process);
        return;
    }
    /* It may have repaired a gap, which took the detail too. */
    if (rundown->lists_detail && r == 0 && runtime->detail_asked <= rundown->began)
        runtime->detail_since = NEVER;
    else if (process->detailed && r == 0)
        loaded_runtime_ask_detail(runtime, rundown->since);
    runtime->rundown_failures = r < 0 && r != -ESRCH ? runtime->rundown_failures + 1 : 0;
    /* What a failed rundown did not find may still be there, but names cannot wait for ever. */
    if (rundown->confirms && r != -ESRCH &&
        (r == 0 || r == -EAGAIN || r == -ETIMEDOUT || runtime->rundown_failures >= QUICK_TRIES))
        confirm(rundown, process, found);
    /* It may have changed the others' code before it had probes. */
    if (r == 0 && shared_code_join(process, runtime)) {
        runtime->unconfirmed_since = process->id.start_time;
        confirm(rundown, process, found);
    }
    if (runtime->probed->build->runtime->reuses_addresses)
        limit_new_code(runtime, process, found);

    uint64_t now = clock_now();

    runtime->next_rundown = now + MIN(REST * (now - rundown->began), REST_MAX);
    runtime->next_poll = now + MAX(POLL_REST * rundown->cpu_time, POLL_INTERVAL_MIN);
    if (r == 0 && runtime->detail_since != NEVER)
        runtime->next_rundown = now;
    if (r == 0 && runtime->repeats_rundown) {
        runtime->repeats_rundown = false;
        runtime->next_rundown = now + RUNDOWN_SETTLING_TIME;
    } else if (runtime->rundown_asked <= rundown->began) {
        runtime->rundown_since = NEVER;
    } else if (r == 0) {
        runtime->rundown_since = MAX(runtime->rundown_since, rundown->began);
    }
    if (runtime->rundown_failures)
        note_failure(rundown, process);
    else if (r == 0 && runtime->rundown_since == NEVER)
        runtime->doubt.text[0] = '\0';
}
