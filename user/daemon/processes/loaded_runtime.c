#include "daemon/processes/loaded_runtime.h"

struct loaded_runtime *loaded_runtime_new(struct probed_build *probed, uint64_t bias)
{
    struct loaded_runtime *runtime = NEW(struct loaded_runtime);

    runtime->instance = (struct instance){.build = probed->build, .bias = bias};
    runtime->probed = probed;
    runtime->rundown_since = NEVER;
    probed->references++;
    return runtime;
}

void loaded_runtime_free(struct loaded_runtime *runtime)
{
    if (runtime->instance.state)
        runtime->instance.build->runtime->release(&runtime->instance);
    probed_build_unref(runtime->probed);
    free(runtime);
}

bool loaded_runtime_can_run_down(const struct loaded_runtime *runtime)
{
    const struct build *build = runtime->probed->build;

    return build->runtime->rundown && build_is_supported(build) && !runtime->probed->retired;
}

void loaded_runtime_ask_rundown(struct loaded_runtime *runtime, uint64_t since)
{
    runtime->rundown_asked = clock_now();
    if (loaded_runtime_can_run_down(runtime))
        runtime->rundown_since = MIN(runtime->rundown_since, since);
}
