#include "tests/unit/daemon/rig.h"

TEST(vanished_breakpoints_are_noticed_unasked_within_a_minute_and_put_back)
{
    struct rig rig;

    rig_open(&rig, &listing_runtime, false);
    rig_start(&rig);

    struct fake_process *process = rig_spawn(&rig, FIRST_PID);
    unsigned old = machine_load(process, 0);

    rig_sync(&rig);
    machine_lose_breakpoints(process);

    unsigned new = machine_load(process, 0);

    fake_loop_run_for(rig.loop, SECOND);
    assert_int_equal(rig_table(&rig, process).code[0], old);
    fake_loop_run_for(rig.loop, MINUTE);
    assert_int_equal(rig_table(&rig, process).code[0], new);
    assert_false(process->lost_breakpoints);
    assert_true(rig_is_complete(&rig, process));
    rig_close(&rig);
}

TEST(a_polled_process_gets_no_link_and_follows_its_code_unasked)
{
    struct rig rig;

    rig_open(&rig, &listing_runtime, false);
    rig.options.polled = true;
    rig_start(&rig);

    struct fake_process *process = rig_spawn(&rig, FIRST_PID);
    unsigned function = machine_load(process, 0);

    fake_loop_run_for(rig.loop, 2 * SECOND);
    assert_int_equal(rig_table(&rig, process).code[0], function);
    machine_move(process, 0, 1);
    fake_loop_run_for(rig.loop, 2 * SECOND);
    assert_int_equal(rig_table(&rig, process).code[0], 0);
    assert_int_equal(rig_table(&rig, process).code[1], function);
    assert_int_equal(machine.links.count, 0);
    assert_false(rig_is_complete(&rig, process));
    rig_close(&rig);
}
