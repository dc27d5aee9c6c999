#include "daemon/processes/rundown.h"

#define TRIES 3
#define RETRY_STEP (100 * MILLISECOND)
#define REST 4 /* times its duration, so that repairs cannot crowd out decoding */
#define REST_MAX (10 * SECOND)

struct rundown rundown_next(struct process *process)
{
    struct rundown next = {.since = NEVER};

    VECTOR_FOREACH (item, &process->runtimes) {
        struct loaded_runtime *runtime = *item;

        if (process->ended || !loaded_runtime_can_run_down(runtime))
            runtime->rundown_since = NEVER;
        if (runtime->rundown_since < next.since)
            next = (struct rundown){runtime, runtime->rundown_since, runtime->half_done};
    }
    return next;
}

void rundown_run(struct rundown *rundown, struct target *target, struct sink *sink)
{
    struct instance *instance = &rundown->runtime->instance;

    instance->target = target;
    sink->flags = RECORD_RUNDOWN;
    sink_stamp(sink);
    if (rundown->began) {
        instance->build->runtime->rundown_interpreted(instance, sink);
    } else {
        rundown->began = sink->time;
        rundown->result = instance->build->runtime->rundown(instance, sink);
    }
    rundown->result = target->error ?: rundown->result;
    sink->refused += sink_is_full(sink);
    instance->target = NULL;
    record_list_sort(&sink->records);
}

uint64_t rundown_conclude(const struct rundown *rundown, struct process *process)
{
    struct loaded_runtime *runtime = rundown->runtime;
    uint64_t now = clock_now();
    int r = rundown->result;

    /* The map is written before the second part runs. */
    if (r == 0 && !runtime->half_done && runtime->probed->build->runtime->rundown_interpreted) {
        runtime->half_done = rundown->began;
        return 0;
    }
    runtime->half_done = 0;
    runtime->rundown_failures = r < 0 ? runtime->rundown_failures + 1 : 0;
    if (runtime->rundown_asked <= rundown->began)
        runtime->rundown_since = NEVER;
    if (r == 0 && runtime->rundown_since == NEVER) {
        runtime->doubt.text[0] = '\0';
    } else if (r < 0 && r != -ESRCH) {
        reason_set(&runtime->doubt, "the code from before the probes cannot be listed: %s",
                   r == -EAGAIN ? "it keeps changing" : strerror(-r));
        /* A library that is mapped but not yet relocated reads as nonsense. */
        if (runtime->rundown_failures < TRIES && r != -ETIMEDOUT) {
            runtime->rundown_since = rundown->since;
            return now + runtime->rundown_failures * RETRY_STEP;
        }
        process_log(process, "%s", runtime->doubt.text);
    }
    return now + MIN(REST * (now - rundown->began), REST_MAX);
}
