#include "daemon/control/status.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"
#include "formats/perf_map.h"
#include "target/cgroup.h"

#define NUMBER(value) ((json_int_t)(value))

static const char *or_null(const struct reason *reason)
{
    return reason->text[0] ? reason->text : NULL;
}

static json_t *describe_build(const struct probed_build *probed)
{
    const struct build *build = probed->build;

    return json_pack("{ss so ss? sb ss? ss?}", "runtime", build->runtime->name, "file",
                     protocol_text(probed->path), "version", or_null(&build->version), "supported",
                     build_is_supported(build), "reason", or_null(&build->refusal), "advice",
                     or_null(&build->advice));
}

/* Why it is served by rundowns alone, or NULL. */
static const char *polled_reason(const struct loaded_runtime *loaded)
{
    return loaded_runtime_can_run_down(loaded) && !loaded->asleep ? or_null(&loaded->no_probes)
                                                                  : NULL;
}

/* Many programs link in Intel's API, and never call it. */
static bool seems_unused(const struct process *process, const struct loaded_runtime *loaded)
{
    const struct runtime *runtime = loaded->probed->build->runtime;
    AUTO_VECTOR runtime_name_list named = {};

    if (runtime->rundown || process->dropped || loaded->has_sent)
        return false;
    table_list_runtimes(&process->table, &named);
    VECTOR_FOREACH (name, &named)
        if (text_equal(*name, runtime->name))
            return false;
    return named.count;
}

static const char *doubt_of(const struct process *process, const struct loaded_runtime *loaded)
{
    if (!build_is_supported(loaded->probed->build))
        return NULL;
    if (process->refused)
        return "its symbols have reached their limit";
    if (seems_unused(process, loaded))
        return NULL;
    if (loaded->asleep)
        return NOT_IN_DEMAND;
    if (loaded->doubt.text[0])
        return loaded->doubt.text;
    if (loaded->rundown_since != NEVER)
        return "its rundown is under way";
    if (!build_is_followed(loaded->probed->build) || loaded->probed_since)
        return NULL;
    if (!loaded->no_probes.text[0])
        return "its probes are going in";
    if (!loaded->probed->build->runtime->rundown)
        return loaded->no_probes.text;
    return "it is polled, so its names are those of its last rundown";
}

static json_t *describe_map(const struct daemon_view *daemon, const struct process *process)
{
    static const char *const states[] = {[MAP_NONE] = "none",
                                         [MAP_WRITTEN] = "written",
                                         [MAP_YIELDED] = "yielded",
                                         [MAP_FAILED] = "failed"};
    AUTO_FREE char *path = xprintf(PERF_MAP_DIRECTORY "/" PERF_MAP_NAME, (pid_t)process->id.pid);
    int error;
    enum map_state state = map_writer_state(daemon->maps, process, &error);

    return json_pack("{ss ss ss?}", "path", path, "state", states[state], "error",
                     state == MAP_FAILED ? strerror(-error) : NULL);
}

static json_t *describe_process(const struct daemon_view *daemon, const struct process *process)
{
    AUTO_FREE char *container = cgroup_container_of((pid_t)process->id.pid);
    json_t *descriptions = json_array();
    bool complete = true, polled = false;

    VECTOR_FOREACH (item, &process->runtimes) {
        const struct loaded_runtime *loaded = *item;
        const char *doubt = doubt_of(process, loaded);

        if (loaded->unmapped)
            continue;

        json_t *description = describe_build(loaded->probed);

        json_object_update_new(description,
                               json_pack("{ss? ss? ss?}", "note", or_null(&loaded->note),
                                         "incomplete", doubt, "polled", polled_reason(loaded)));
        json_array_append_new(descriptions, description);
        polled |= polled_reason(loaded) != NULL;
        complete &= !doubt && build_is_supported(loaded->probed->build);
    }
    return json_pack("{sI so sI so sI sI sI sI sb sb sb so so}", "pid", NUMBER(process->id.pid),
                     "command", protocol_text(process->command), "uid", NUMBER(process->uid),
                     "runtimes", descriptions, "symbols",
                     NUMBER(process->table.count - process->table.freed), "events",
                     NUMBER(process->events), "dropped", NUMBER(process->dropped), "skipped",
                     NUMBER(process->skipped + process->refused), "complete", complete, "polled",
                     polled, "detail", process->detailed, "map", describe_map(daemon, process),
                     "container", container ? json_string(container) : json_null());
}

static json_t *describe_files(const struct daemon_view *daemon, uid_t viewer)
{
    json_t *list = json_array();

    for (const struct file *file = NULL; (file = file_table_next(daemon->files, file));) {
        const struct reason *failure = &file->probed->failure;

        VECTOR_FOREACH (build, &file->probed->builds) {
            if (!may_see(viewer, file->uid))
                continue;

            json_t *description = describe_build(*build);
            bool probed = build_is_supported((*build)->build) && !or_null(failure) &&
                          !daemon->services->options->polled &&
                          demand_is_any(daemon->services->demand);

            json_object_update_new(description,
                                   json_pack("{sI ss?}", "probes",
                                             NUMBER(probed ? (*build)->build->sites.count : 0),
                                             "error", or_null(failure)));
            json_array_append_new(list, description);
        }
    }
    return list;
}

static json_t *describe_journal(const struct daemon_view *daemon)
{
    AUTO_FREE char *path = realpath(daemon->services->options->state_directory, NULL);

    return json_pack("{so ss?}", "state_directory",
                     protocol_text(path ?: daemon->services->options->state_directory), "error",
                     daemon->journal->error ? strerror(-daemon->journal->error) : NULL);
}

static bool is_shown(const struct process *process, uid_t viewer)
{
    bool has_runtime = false;

    VECTOR_FOREACH (loaded, &process->runtimes)
        has_runtime |= !(*loaded)->unmapped;
    return has_runtime && !process->ended && may_see(viewer, process->uid);
}

/* Those that have JIT code, and no runtime that could name it. */
static json_t *describe_unnamed(const struct daemon_view *daemon, uid_t viewer)
{
    json_t *list = json_array();
    struct task_info task;

    for (const struct jit_user *user = daemon->discovery->jit_users.by_pid; user;
         user = user->hh.next) {
        pid_t pid = (pid_t)user->task.process.pid;
        const struct process *served = process_set_find(daemon->processes, pid);

        if (user->has_code &&
            (!served || !is_shown(served, 0) || (user->advice && !served->table.count)) &&
            kernel_find_image(daemon->services->kernel, &user->task.process, &task) == 0 &&
            may_see(viewer, task.uid))
            json_array_append_new(list, json_pack("{sI so sI ss?}", "pid", NUMBER(pid), "command",
                                                  protocol_text(task.comm), "uid", NUMBER(task.uid),
                                                  "advice", user->advice));
    }
    return list;
}

json_t *status_describe(const struct daemon_view *daemon, uid_t viewer)
{
    json_t *list = json_array();
    const struct process *process;

    ring_reader_drain(daemon->tracker->ring);
    TAILQ_FOREACH (process, &daemon->processes->all, link)
        if (is_shown(process, viewer))
            json_array_append_new(list, describe_process(daemon, process));

    struct event_totals totals = process_tracker_totals(daemon->tracker);

    return json_pack(
        "{ss sI ss sI sI sI sI so so so so}", "version", JITSYM_VERSION, "pid", NUMBER(getpid()),
        "attach", kernel_uses_multi_links(daemon->services->kernel) ? "uprobe_multi" : "perf_event",
        "events", NUMBER(totals.events), "dropped", NUMBER(totals.dropped), "untracked",
        NUMBER(totals.untracked), "inspected", NUMBER(daemon->files->inspected), "journal",
        describe_journal(daemon), "files", describe_files(daemon, viewer), "processes", list,
        "unnamed", describe_unnamed(daemon, viewer));
}
