#include "tests/unit/daemon/rig.h"

static struct fake_process *start_unasked(uint32_t pid)
{
    struct fake_process *process = machine_spawn(pid);

    machine_map_runtime(process);
    machine_load(process, 0);
    return process;
}

static void profile(struct fake_process *process)
{
    process->profiled = true;
    machine.profilers_started++;
}

static bool is_detailed(const struct rig *rig, const struct fake_process *process)
{
    AUTO(json_decref) json_t *status = rig_status(rig, process);

    return json_is_true(json_object_get(status, "detail"));
}

TEST(a_brief_process_gets_no_probe_and_one_that_lives_for_a_second_leaves_a_whole_map)
{
    struct slots map;
    struct rig rig;

    rig_open(&rig, &listing_runtime, false);
    rig_start(&rig);
    rig_sync(&rig);

    struct fake_process *process = start_unasked(FIRST_PID);

    fake_loop_run_for(rig.loop, SECOND / 2);
    assert_int_equal(machine.links.count, 0);
    for (unsigned slot = 1; slot <= 10; slot++) {
        fake_loop_run_for(rig.loop, SECOND / 20);
        machine_load(process, slot);
    }
    machine_exit(process);
    fake_loop_run_for(rig.loop, SECOND);
    assert_true(rig_read_map(&rig, FIRST_PID, &map));
    assert_memory_equal(map.code, process->code, sizeof(map.code));
    rig_close(&rig);
}

TEST(a_profiler_is_noticed_within_half_a_second_and_detail_outlasts_it_by_the_quiet_time)
{
    struct rig rig;

    rig_open(&rig, &listing_runtime, false);
    rig_start(&rig);

    struct fake_process *process = rig_spawn(&rig, FIRST_PID);

    fake_loop_run_for(rig.loop, MINUTE);
    assert_false(is_detailed(&rig, process));
    profile(process);
    fake_loop_run_for(rig.loop, SECOND / 2);
    assert_true(is_detailed(&rig, process));
    fake_loop_run_for(rig.loop, 3 * rig.options.quiet_time);
    process->profiled = false;
    fake_loop_run_for(rig.loop, rig.options.quiet_time / 2);
    assert_true(is_detailed(&rig, process));
    fake_loop_run_for(rig.loop, rig.options.quiet_time);
    assert_false(is_detailed(&rig, process));
    rig_close(&rig);
}

TEST(on_demand_a_name_that_changed_while_nobody_looked_is_put_right_on_waking)
{
    struct rig rig;

    rig_open(&rig, &listing_runtime, false);
    rig.options.on_demand = true;
    rig_start(&rig);

    struct fake_process *process = start_unasked(FIRST_PID);

    fake_loop_run_for(rig.loop, MINUTE);
    assert_int_equal(machine.links.count, 0);
    rig_sync(&rig);
    assert_true(rig_is_complete(&rig, process));
    fake_loop_run_for(rig.loop, 2 * rig.options.quiet_time);
    assert_false(rig_is_complete(&rig, process));
    machine_move(process, 0, 1);
    machine_load(process, 2);
    profile(process);
    fake_loop_run_for(rig.loop, SECOND / 2);
    assert_memory_equal(rig_table(&rig, process).code, process->code, sizeof(process->code));
    rig_close(&rig);
}

TEST(a_child_that_was_forked_before_its_parent_was_found_is_found_when_a_profiler_comes)
{
    for (int profiles_all = 0; profiles_all < 2; profiles_all++) {
        struct rig rig;

        rig_open(&rig, &listing_runtime, false);
        rig_start(&rig);
        rig_sync(&rig);

        struct fake_process *parent = start_unasked(FIRST_PID);
        struct fake_process *child = machine_fork(parent, FIRST_PID + 1);

        machine_exit(parent);
        fake_loop_run_for(rig.loop, 2 * SECOND);
        machine.all_are_profiled = profiles_all;
        child->profiled = !profiles_all;
        machine.profilers_started++;
        fake_loop_run_for(rig.loop, SECOND / 2);
        assert_int_equal(rig_table(&rig, child).code[0], child->code[0]);
        rig_close(&rig);
    }
}
