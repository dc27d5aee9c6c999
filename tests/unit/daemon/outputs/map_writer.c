#include "tests/unit/daemon/rig.h"

static void run_briefly(struct rig *rig, uint32_t pid)
{
    struct fake_process *process = rig_spawn(rig, pid);

    machine_load(process, 0);
    machine_exit(process);
    rig_sync(rig);
}

static bool has_map(const struct rig *rig, uint32_t pid)
{
    return rig_read_map(rig, pid, &(struct slots){});
}

TEST(the_maps_of_ended_processes_go_by_count_and_by_age_and_a_live_one_stays)
{
    struct rig rig;

    rig_open(&rig, &listing_runtime, false);
    rig.options.keep_count = 2;
    rig.options.keep_age = 10 * MINUTE;
    rig_start(&rig);
    machine_load(rig_spawn(&rig, FIRST_PID), 0);
    for (uint32_t pid = FIRST_PID + 1; pid <= FIRST_PID + 3; pid++)
        run_briefly(&rig, pid);
    fake_loop_run_for(rig.loop, 9 * MINUTE);
    assert_false(has_map(&rig, FIRST_PID + 1));
    assert_true(has_map(&rig, FIRST_PID + 2) && has_map(&rig, FIRST_PID + 3));
    fake_loop_run_for(rig.loop, 2 * MINUTE);
    assert_false(has_map(&rig, FIRST_PID + 2) || has_map(&rig, FIRST_PID + 3));
    assert_true(has_map(&rig, FIRST_PID));
    rig_close(&rig);
}
