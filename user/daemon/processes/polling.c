#include "daemon/processes/polling.h"

#define IDLE_POLL_INTERVAL (500 * MILLISECOND)

/* Whether processes that share code with this one may be out of the daemon's sight. */
static bool has_unseen_relatives(const struct polling *polling,
                                 const struct loaded_runtime *runtime)
{
    const struct options *options = polling->services->options;

    return runtime->shared.end &&
           (options->on_demand || options->kernel.pids.count || options->kernel.cgroups.count);
}

static void poll_runtime(struct loaded_runtime *runtime, uint64_t since)
{
    runtime->unconfirmed_since = MIN(runtime->unconfirmed_since, runtime->unseen_since);
    runtime->unseen_since = NEVER;
    loaded_runtime_ask_rundown(runtime, since);
}

uint64_t polling_run(struct polling *polling, uint64_t asked, uint64_t cpu_time)
{
    uint64_t now = clock_now(), next = NEVER;
    bool idle = cpu_time == polling->cpu_time, all_asked = true;

    VECTOR_FOREACH (item, &polling->process->runtimes) {
        struct loaded_runtime *runtime = *item;
        bool polled = loaded_runtime_is_polled(runtime) ||
                      (runtime->under_way && runtime->unseen_since != NEVER);
        bool is_in_doubt = runtime->probed_since && runtime->unconfirmed_since != NEVER;

        if (!loaded_runtime_can_run_down(runtime) || runtime->asleep ||
            !(polled || runtime->rundown_failures))
            continue;
        if (loaded_runtime_is_polled(runtime))
            runtime->unconfirmed_since = MIN(runtime->unconfirmed_since, now);
        if ((asked != NEVER && polled) ||
            (now >= runtime->next_poll && runtime->rundown_since == NEVER &&
             (!idle || runtime->rundown_failures || is_in_doubt)))
            poll_runtime(runtime, MIN(asked, now));
        else
            all_asked = false;
        next = MIN(next, runtime->next_poll > now ? runtime->next_poll : now + IDLE_POLL_INTERVAL);
    }
    if (all_asked)
        polling->cpu_time = next == NEVER ? 0 : cpu_time;
    return next;
}

uint64_t polling_plan(const struct polling *polling)
{
    uint64_t next = NEVER;

    VECTOR_FOREACH (item, &polling->process->runtimes) {
        struct loaded_runtime *runtime = *item;

        if (runtime->unseen_since == NEVER && has_unseen_relatives(polling, runtime))
            runtime->unseen_since = runtime->rundown_asked;
        if (runtime->rundown_failures || runtime->unseen_since != NEVER)
            next = MIN(next, runtime->next_poll);
    }
    return next;
}
