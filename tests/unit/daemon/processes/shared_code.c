#include "tests/unit/daemon/rig.h"

static struct fake_process *start_master(struct rig *rig, bool on_demand)
{
    rig_open(rig, &sharing_runtime, false);
    rig->options.on_demand = on_demand;
    rig->options.quiet_time = MINUTE;
    rig_start(rig);

    struct fake_process *master = rig_spawn(rig, FIRST_PID);

    fake_loop_run_for(rig->loop, 2 * SECOND);
    return master;
}

static void assert_named(const struct rig *rig, const struct fake_process *process)
{
    struct slots table = rig_table(rig, process);

    assert_memory_equal(table.code, process->code, sizeof(table.code));
}

TEST(what_one_worker_compiles_or_frees_counts_for_its_family_alone)
{
    struct rig rig;
    struct fake_process *master = start_master(&rig, false);
    struct fake_process *first = machine_fork(master, FIRST_PID + 1);
    struct fake_process *second = machine_fork(master, FIRST_PID + 2);
    struct fake_process *stranger = rig_spawn(&rig, FIRST_PID + 3);
    struct slots map;

    fake_loop_run_for(rig.loop, 2 * SECOND);
    /* In this order, since shared code is only ever freed all at once. */
    machine_unload(second, SLOTS - 1);

    unsigned function = machine_load(first, 0);

    fake_loop_run_for(rig.loop, 2 * SECOND);
    assert_int_equal(rig_table(&rig, second).code[0], function);
    assert_int_equal(rig_table(&rig, stranger).code[0], 0);
    assert_true(rig_read_map(&rig, second->id.pid, &map));
    assert_int_equal(map.code[0], function);
    VECTOR_FOREACH (process, &machine.processes)
        assert_named(&rig, *process);
    rig_close(&rig);
}

TEST(code_of_a_worker_that_ended_before_it_had_probes_is_found_in_the_others)
{
    struct rig rig;
    struct fake_process *master = start_master(&rig, false);
    struct fake_process *worker = machine_fork(master, FIRST_PID + 1);

    machine_load(worker, 0);
    machine_load(worker, SLOTS - 1);
    machine_exit(worker);
    master->cpu_time++;
    fake_loop_run_for(rig.loop, 2 * SECOND);
    assert_named(&rig, master);
    rig_close(&rig);
}

TEST(events_that_one_worker_lost_are_made_up_for_in_all)
{
    struct rig rig;
    struct fake_process *master = start_master(&rig, false);
    struct fake_process *worker = machine_fork(master, FIRST_PID + 1);

    fake_loop_run_for(rig.loop, 2 * SECOND);
    machine.ring_is_full = true;
    machine_load(worker, SLOTS - 1);
    machine.ring_is_full = false;
    rig_sync(&rig);
    assert_named(&rig, master);
    assert_named(&rig, worker);
    rig_close(&rig);
}

TEST(a_worker_that_alone_is_in_demand_follows_what_the_others_compile)
{
    struct rig rig;
    struct fake_process *master = start_master(&rig, true);
    struct fake_process *worker = machine_fork(master, FIRST_PID + 1);

    fake_loop_run_for(rig.loop, 2 * MINUTE);
    demand_add(&rig.daemon->demand, 0, (pid_t)worker->id.pid, DEMAND_NAMES);
    for (unsigned round = 0; round < 3; round++) {
        fake_loop_run_for(rig.loop, 2 * SECOND);
        assert_named(&rig, worker);
        machine_load(master, SLOTS - 1);
        worker->cpu_time++;
    }
    rig_close(&rig);
}
