#include "daemon/processes/detail.h"

#include "daemon/probes/probed_file.h"

static void begin(const struct process *process, struct loaded_runtime *runtime, uint64_t since)
{
    /* As with names: attach first, then run down. */
    if (runtime->detail_listed ||
        (runtime->probed->build->runtime->rundown_detail &&
         !probed_file_request_detail(runtime->probed->file, &process->id, process->uid, since)))
        return;
    runtime->detail_listed = true;
    loaded_runtime_ask_detail(runtime, since);
}

void detail_update(struct process *process, const struct demand *demand, bool may_change_probes,
                   uint64_t since)
{
    pid_t pid = (pid_t)process->id.pid;
    uint64_t asked = demand_last_asked(demand, pid, process->uid);

    process_set_detailed(process, demand_level(demand, pid, process->uid) == DEMAND_DETAIL);
    VECTOR_FOREACH (item, &process->runtimes) {
        struct loaded_runtime *runtime = *item;
        const struct runtime *ops = runtime->probed->build->runtime;
        struct probed_file *file = loaded_runtime_file(runtime);

        runtime->debug_data_listed &= process->detailed;
        if (!file || !(ops->rundown_detail || ops->lists_debug_data))
            continue;
        if (!process->detailed || !runtime->probed_since) {
            runtime->detail_listed = false;
            if (may_change_probes)
                probed_file_release_detail(file, &process->id);
        } else if (may_change_probes) {
            begin(process, runtime, since);
        }
        if (ops->detail_is_code && runtime->probed_since && !process->detailed &&
            asked > MAX(runtime->detail_asked, process->id.start_time))
            loaded_runtime_ask_detail(runtime, since);
    }
}
