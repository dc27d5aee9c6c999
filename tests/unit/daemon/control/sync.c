#include "tests/unit/daemon/rig.h"

static bool is_first_pids_decoding(const struct job *job)
{
    return job->lane == LANE_DECODE && job->pending.pid == FIRST_PID;
}

TEST(a_sync_that_times_out_names_the_stalled_process_and_writes_the_other_maps)
{
    struct slots map;
    struct rig rig;

    rig_open(&rig, &listing_runtime, false);
    rig_start(&rig);

    struct fake_process *stalled = rig_spawn(&rig, FIRST_PID),
                        *other = rig_spawn(&rig, FIRST_PID + 1);
    unsigned late = machine_load(stalled, 0), prompt = machine_load(other, 0);

    rig.loop->is_stuck = is_first_pids_decoding;

    struct pending pending = rig_try_sync(&rig, 3 * SECOND);

    assert_int_equal(pending.pid, FIRST_PID);
    assert_string_equal(pending.what, "decoding its events");
    assert_true(rig_read_map(&rig, other->id.pid, &map));
    assert_int_equal(map.code[0], prompt);

    rig.loop->is_stuck = NULL;
    rig_sync(&rig);
    assert_true(rig_read_map(&rig, stalled->id.pid, &map));
    assert_int_equal(map.code[0], late);
    rig_close(&rig);
}
