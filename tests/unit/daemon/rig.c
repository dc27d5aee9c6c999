#include "tests/unit/daemon/rig.h"

#include <fcntl.h>
#include <getopt.h>

#include "base/scratch.h"
#include "daemon/control/status.h"
#include "daemon/control/sync.h"
#include "formats/perf_map.h"

static VECTOR(struct daemon *) all_daemons; /* which are never freed */

void rig_open(struct rig *rig, const struct runtime *runtime, bool has_service_manager)
{
    *rig = (struct rig){};
    machine_boot(runtime, has_service_manager);
    assert_int_equal(make_scratch_directory(&rig->directory), 0);
    optind = 0;
    options_parse(1, (char *[]){"jitsymd", NULL}, &rig->options);
    rig->options.run_directory = rig->options.state_directory = rig->directory;
    rig->options.map_directory = rig->directory;
}

void rig_close(struct rig *rig)
{
    rig_kill(rig);
    remove_tree(rig->directory);
    free(rig->directory);
    free(rig->options.kernel.runtimes.items);
}

void rig_start(struct rig *rig)
{
    TRACE("the daemon starts");
    loop_new(&rig->loop);
    rig->loop->is_readable = machine_is_readable;
    rig->daemon = *VECTOR_PUSH(&all_daemons, NEW(struct daemon));
    assert_int_equal(daemon_start(rig->daemon, &rig->options, rig->loop, machine_start_kernel(),
                                  open(rig->directory, O_RDONLY | O_DIRECTORY)),
                     0);
}

void rig_kill(struct rig *rig)
{
    TRACE("the daemon ends");
    machine_reap_daemon();
    rig->daemon = NULL;
}

void rig_stop(struct rig *rig)
{
    discovery_stop(&rig->daemon->discovery);
    rig_sync(rig);
    daemon_stop(rig->daemon);
    rig_kill(rig);
}

struct waiter {
    struct sync sync;
    bool done;
    struct pending stalled;
};

static void on_synced(struct sync *sync, const struct pending *stalled)
{
    struct waiter *waiter = CONTAINER_OF(sync, struct waiter, sync);

    waiter->done = true;
    waiter->stalled = stalled ? *stalled : (struct pending){};
}

struct pending rig_try_sync(struct rig *rig, uint64_t timeout)
{
    struct waiter waiter = {{on_synced}};

    demand_add(&rig->daemon->demand, 0, 0, DEMAND_NAMES);
    sync_start(&waiter.sync, &rig->daemon->view, timeout);
    while (!waiter.done)
        if (!fake_loop_step(rig->loop))
            fake_loop_sleep(rig->loop, NEVER);
    TRACE("synced");
    return waiter.stalled;
}

void rig_sync(struct rig *rig)
{
    assert_string_equal(rig_try_sync(rig, MINUTE).what ?: "nothing", "nothing");
}

struct fake_process *rig_spawn(struct rig *rig, uint32_t pid)
{
    struct fake_process *process = machine_spawn(pid);

    machine_map_runtime(process);
    machine_load(process, SLOTS - 1);
    rig_sync(rig);
    return process;
}

unsigned function_of(const struct range *range)
{
    return strtoul(range->symbol->name + 1, NULL, 10);
}

static unsigned *slot_at(struct slots *slots, uint64_t start)
{
    assert_in_range(start, SLOT_START(0), SLOT_START(SLOTS - 1));
    return &slots->code[(start - SLOT_START(0)) / SLOT_SIZE];
}

struct slots rig_table(const struct rig *rig, const struct fake_process *process)
{
    const struct process *known = process_set_find(&rig->daemon->processes, (pid_t)process->id.pid);
    struct slots slots = {};

    if (!known)
        return slots;
    assert_true(process_id_equal(&known->id, &process->id));
    TABLE_FOREACH (range, &known->table)
        if (!(range->flags & RECORD_FREED))
            *slot_at(&slots, range->start) = function_of(range);
    return slots;
}

bool rig_read_map(const struct rig *rig, uint32_t pid, struct slots *ret)
{
    AUTO_FREE char *path = xprintf("%s/" PERF_MAP_NAME, rig->directory, (pid_t)pid);
    AUTO(fclose) FILE *file = fopen(path, "r");
    unsigned size, function;
    uint64_t start;

    *ret = (struct slots){};
    while (file && fscanf(file, "%lx %x f%u ", &start, &size, &function) == 3) {
        assert_int_equal(size, SLOT_SIZE);
        assert_int_equal(*slot_at(ret, start), 0); /* a map has no overlaps */
        *slot_at(ret, start) = function;
    }
    assert_true(!file || feof(file));
    return file;
}

json_t *rig_status(const struct rig *rig, const struct fake_process *process)
{
    AUTO(json_decref) json_t *status = status_describe(&rig->daemon->view, 0);
    json_t *item;
    size_t i;

    json_array_foreach (json_object_get(status, "processes"), i, item)
        if (number_of(item, "pid") == process->id.pid)
            return json_incref(item);
    return NULL;
}

bool rig_is_complete(const struct rig *rig, const struct fake_process *process)
{
    AUTO(json_decref) json_t *status = rig_status(rig, process);

    return json_is_true(json_object_get(status, "complete"));
}
