"""Processes that are served by repeated rundowns, with no breakpoint."""

import java
import node
import perf
import pytest
import zoo
from node import COMPACTING, EAGER, Node
from rig import Daemon, as_entries, breakpoints, jitsym, map_path, read_map, symbols, wait_for

WITH_RUNDOWN = ("hotspot", "v8", "coreclr", "mono", "cpython", "gdb", "gdb-erlang")


@pytest.mark.parametrize("runtime", WITH_RUNDOWN)
def test_each_runtime_with_a_rundown_is_named_with_no_breakpoint(runtime):
    child, file = zoo.start(runtime)
    daemon = Daemon("--polled", f"--runtime={runtime.split('-')[0]}")
    assert daemon.map_of(child.pid)
    assert not breakpoints(child.pid, file)
    process = daemon.describe(child.pid)
    assert (process["polled"], process["complete"], process["events"]) == (True, False, 0)
    assert "--polled" in daemon.runtime_of(child.pid)["polled"]
    assert "polled" in jitsym("status").stdout


def test_a_runtime_with_no_rundown_gets_no_breakpoint_and_is_shown_as_unserved():
    daemon = Daemon("--polled", "--runtime=itt")
    jit = daemon.minijit()
    jit.flood(3)
    assert not breakpoints(jit.pid)
    assert "--polled" in daemon.runtime_of(jit.pid)["incomplete"]
    assert not symbols(jit.pid)


def test_new_code_reaches_the_map_unasked():
    Daemon("--polled", "--runtime=hotspot")
    jvm = java.start(21, "Ratio")
    wait_for(map_path(jvm.pid).exists)
    jvm.ask(400)
    wait_for(lambda: "void Ratio.heavy(long)" in {name for *_, name in read_map(jvm.pid)})


def test_sync_runs_a_rundown_which_withdraws_the_names_of_code_that_has_gone():
    def dropped():
        daemon.sync()
        return {entry for entry in as_entries(symbols(child.pid)) if "dropped" in entry[2]}

    daemon, child = Daemon("--polled", "--runtime=v8"), Node(24, *EAGER)
    child.do("churn(90)")
    before = dropped()
    child.do("collect().then(collect)")
    assert len(before) >= 60
    assert len(dropped()) < 10
    assert not (before - dropped()) & set(daemon.map_of(child.pid))


def test_no_sample_between_two_rundowns_that_disagree_gets_a_wrong_name(scratch):
    daemon = Daemon("--polled", "--runtime=v8")
    child = node.LoggedNode(24, scratch, *COMPACTING)
    child.do("ratio(2)")
    daemon.sync()
    with perf.recording(scratch / "in", child.pid, *perf.SAMPLING, "-k", "mono"):
        for turn in range(6):
            child.do("timedRatio(2)")
            daemon.sync()
            child.do(f"spend(spinner('brief{turn}'), 40)")
            daemon.sync()  # Two collections could move code away and back, which no rundown sees.
            child.do("churn(300, false), collect()")
            daemon.sync()
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    assert 0.3 < perf.rightly_named_share(scratch / "out", child.judge()) < 0.9
    assert not any("brief" in name for name in perf.report(scratch / "out"))
