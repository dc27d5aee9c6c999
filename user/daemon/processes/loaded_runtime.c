#include "daemon/processes/loaded_runtime.h"

struct loaded_runtime *loaded_runtime_new(struct probed_build *probed, uint64_t bias)
{
    struct loaded_runtime *runtime = NEW(struct loaded_runtime);

    runtime->instance = (struct instance){.build = probed->build, .bias = bias};
    runtime->probed = probed;
    runtime->seen = clock_now();
    runtime->rundown_since = runtime->detail_since = runtime->unconfirmed_since = NEVER;
    runtime->unseen_since = NEVER;
    runtime->unfit = probed->build->unhooked;
    runtime->under_way = runtime->unfit.text[0];
    probed->references++;
    return runtime;
}

void loaded_runtime_free(struct loaded_runtime *runtime)
{
    if (runtime->instance.state)
        runtime->instance.build->runtime->release(&runtime->instance);
    scan_queue_add_sweep(runtime->probed->set->services->scans);
    probed_build_unref(runtime->probed);
    free(runtime);
}

struct probed_file *loaded_runtime_file(const struct loaded_runtime *runtime)
{
    return build_is_followed(runtime->probed->build) && !runtime->unmapped ? runtime->probed->file
                                                                           : NULL;
}

bool loaded_runtime_takes(const struct loaded_runtime *runtime, uint64_t time)
{
    if (runtime->probed_since)
        return time >= runtime->probed_since || !runtime->probed->build->runtime->rundown;
    /* The probes of a --pid send events as they go in, before the daemon hears that they are. */
    return !runtime->probed->build->runtime->rundown && !runtime->attached &&
           !runtime->no_probes.text[0];
}

bool loaded_runtime_can_run_down(const struct loaded_runtime *runtime)
{
    const struct build *build = runtime->probed->build;

    return build->runtime->rundown && build_is_supported(build) && runtime->probed->file &&
           !runtime->unmapped;
}

void loaded_runtime_ask_rundown(struct loaded_runtime *runtime, uint64_t since)
{
    runtime->rundown_asked = clock_now();
    if (loaded_runtime_can_run_down(runtime))
        runtime->rundown_since = MIN(runtime->rundown_since, MIN(since, runtime->rundown_asked));
}

void loaded_runtime_ask_detail(struct loaded_runtime *runtime, uint64_t since)
{
    const struct runtime *ops = runtime->probed->build->runtime;

    runtime->detail_asked = clock_now();
    if (loaded_runtime_can_run_down(runtime) && (ops->rundown_detail || ops->lists_debug_data))
        runtime->detail_since = MIN(runtime->detail_since, MIN(since, runtime->detail_asked));
}
