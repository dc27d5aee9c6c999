"""What is captured only while someone profiles, and --on-demand."""

import subprocess

import dotnet
import java
import mono
import perf
import pytest
import zoo
from rig import (
    ALICE,
    PRIVATE,
    STATE,
    Child,
    Daemon,
    Minijit,
    breakpoints,
    jitsym,
    map_path,
    read_map,
    run,
    symbols,
    wait_for,
)

SERVED = "hotspot,itt"
INTERPRETED = ("-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Ratio::*", "Ratio")
HEAVY = "void Ratio.heavy(long)"


def libjvm():
    return java.tool(21, "../lib/server/libjvm.so").resolve()


def interpreted(pid):
    return {symbol["name"] for symbol in symbols(pid) if symbol["kind"] == "interpreted"}


def has_copied_code():
    return any((STATE / "code").iterdir())


def test_detail_comes_with_plain_perf_for_its_target_alone_and_goes_after_it(scratch):
    daemon = Daemon("--quiet-time=1s")
    jvm, other = java.start(21, *INTERPRETED), java.start(21, *INTERPRETED)
    assert "Interpreter" in daemon.names(jvm.pid)
    for_names = breakpoints(jvm.pid, libjvm())
    assert not interpreted(jvm.pid)
    assert not has_copied_code()

    with perf.recording(scratch / "in", jvm.pid, *perf.SAMPLING, "--call-graph", "dwarf,4096"):
        wait_for(lambda: "void Ratio.main(java.lang.String[])" in interpreted(jvm.pid))
        assert set(breakpoints(jvm.pid, libjvm())) > set(for_names)
        jvm.ask(400)  # heavy() runs for the first time
        wait_for(lambda: HEAVY in interpreted(jvm.pid) and has_copied_code())
    assert not daemon.describe(other.pid)["detail"]
    assert not interpreted(other.pid)

    wait_for(lambda: breakpoints(jvm.pid, libjvm()) == for_names)
    assert not interpreted(jvm.pid)
    jvm.kill()
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    assert perf.report(scratch / "out")[HEAVY] > 300


def test_a_recording_that_the_daemon_did_not_notice_gets_its_detail_from_inject(daemon, scratch):
    jvm = java.start(21, *INTERPRETED)
    daemon.sync()
    stacks = (*perf.SAMPLING, "--call-graph", "dwarf,4096")
    with daemon.paused(), perf.recording(scratch / "in", jvm.pid, *stacks):
        jvm.ask(400)
    assert not interpreted(jvm.pid)
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    assert perf.report(scratch / "out")[HEAVY] > 300


def test_a_child_of_a_command_under_plain_perf_is_named_to_its_end(daemon, scratch):
    command = (
        "sh",
        "-c",
        '"$@"; true',
        "sh",
        java.tool(21, "java"),
        "-cp",
        java.classes(),
        *INTERPRETED,
    )
    options = (*perf.SAMPLING, "--call-graph", "dwarf,4096", "-o", scratch / "in")
    run(perf.PERF, "record", *options, *command, input="1000\n")
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    assert perf.report(scratch / "out")[HEAVY] > 1000


def test_counting_is_not_profiling(daemon, scratch):
    jvm, witness = java.start(21, *INTERPRETED), java.start(21, *INTERPRETED)
    counter = Child(
        perf.PERF, "stat", "-e", "task-clock", "-I", 10, "-p", jvm.pid, stderr=subprocess.STDOUT
    )
    counter.read()
    with perf.recording(scratch / "in", witness.pid):
        daemon.sync()
        assert [daemon.describe(child.pid)["detail"] for child in (jvm, witness)] == [False, True]


def test_bpftrace_is_noticed(daemon):
    jvm = java.start(21, *INTERPRETED)
    daemon.sync()
    assert not interpreted(jvm.pid)
    Child("bpftrace", "-e", f"uprobe:{PRIVATE / 'minijit'}:main {{ @[ustack] = count(); }}")
    wait_for(lambda: interpreted(jvm.pid))


@pytest.mark.parametrize("how", ["--always-detail", "sync"])
def test_detail_can_be_asked_for(how):
    daemon, jvm = Daemon(*[how] * (how != "sync")), java.start(21, *INTERPRETED)
    jitsym("sync", *["--detail"] * (how == "sync"))
    assert "void Ratio.main(java.lang.String[])" in interpreted(jvm.pid)
    assert has_copied_code()
    assert daemon.describe(jvm.pid)["detail"]
    assert "sudo" in jitsym("sync", "--detail", uid=ALICE, check=False).stderr


@pytest.mark.parametrize("runtime", ["hotspot", "v8", "coreclr", "mono", "cpython", "gdb"])
def test_a_process_that_nobody_asks_about_gets_the_map_that_sync_would_give(runtime):
    daemon = Daemon(f"--runtime={runtime}")
    child, _ = zoo.start(runtime)
    wait_for(lambda: (daemon.describe(child.pid) or {}).get("complete"))
    # A map of the first events may have been written before the rundown ended.
    known = daemon.describe(child.pid)["symbols"]
    wait_for(lambda: map_path(child.pid).exists() and len(read_map(child.pid)) > known / 2)
    listed = set(read_map(child.pid))
    # Precompiled code is in a file, for which perf reads no map.
    asked = {
        e
        for e in daemon.map_of(child.pid)
        if "[PreJIT]" not in e[2] and "MethodCallThunk" not in e[2]
    }
    assert len(listed & asked) >= 0.9 * len(asked) > 0


def test_precompiled_dotnet_methods_cost_no_event_and_are_listed_on_request(scratch):
    daemon, child = Daemon("--runtime=coreclr"), dotnet.start(10, scratch)
    daemon.sync()
    child.ask(dotnet.compile_command(10, scratch))
    logged = dotnet.own_list(scratch, child.pid)
    precompiled = {name for *_, name in logged if name.endswith("[PreJIT]")}
    assert len(precompiled) > 10000
    assert precompiled <= {symbol["name"] for symbol in symbols(child.pid)}
    assert daemon.describe(child.pid)["events"] < len(precompiled)


@pytest.mark.parametrize("version", mono.VERSIONS)
def test_a_method_that_mono_was_preparing_as_the_probes_went_in_is_named(version):
    daemon, child = Daemon("--runtime=mono"), mono.start(version, "--interpreter")
    assert child.ask("held") == "holding"
    jitsym("sync", "--detail")
    assert "Held:Run ()" not in interpreted(child.pid)
    mono.do(child, "go on")
    daemon.sync()
    assert "Held:Run ()" in interpreted(child.pid)
    assert daemon.describe(child.pid)["skipped"] == 0


def asleep_daemon():
    return Daemon("--on-demand", "--quiet-time=1s", settle=False)


def known(daemon, *children):
    wait_for(lambda: all(daemon.describe(child.pid) for child in children))


def test_on_demand_plain_perf_just_works_and_the_breakpoints_go_again(scratch):
    jvm, other = java.start(21, "Ratio"), java.start(21, "Ratio")
    daemon = asleep_daemon()
    known(daemon, jvm, other)
    for turn in range(2):
        jvm.ask(1000)
        assert "--on-demand" in daemon.runtime_of(jvm.pid)["incomplete"]
        assert not breakpoints(jvm.pid, libjvm())
        assert map_path(jvm.pid).exists() == (turn > 0)
        with perf.recording(scratch / "data", jvm.pid):
            wait_for(lambda: daemon.describe(jvm.pid)["complete"] and map_path(jvm.pid).exists())
            jvm.ask(800)
            assert breakpoints(jvm.pid, libjvm())
            assert not breakpoints(other.pid, libjvm())
        wait_for(lambda: not breakpoints(jvm.pid, libjvm()))
        perf.assert_three_to_one(perf.report(scratch / "data"), "Ratio.heavy", "Ratio.light")
    assert not map_path(other.pid).exists()


def test_on_demand_a_request_wakes_what_its_user_asks_about():
    mine, roots, unasked = (java.start(21, "Ratio", uid=uid) for uid in (ALICE, None, None))
    daemon = Daemon("--on-demand", settle=False)
    known(daemon, mine, roots, unasked)

    def awake():
        return [bool(breakpoints(jvm.pid, libjvm())) for jvm in (mine, roots, unasked)]

    jitsym("sync", uid=ALICE)
    assert awake() == [True, False, False]
    assert "Interpreter" in {symbol["name"] for symbol in symbols(roots.pid)}
    assert awake() == [True, True, False]


def test_on_demand_an_itt_sender_has_names_only_for_what_it_sends_while_awake(scratch):
    jit, daemon = Minijit(), asleep_daemon()
    known(daemon, jit)
    jit.flood(3, prefix="before")
    assert not breakpoints(jit.pid)
    with perf.recording(scratch / "data", jit.pid):
        daemon.sync()
        during = jit.flood(3, 4096, prefix="during")
        assert daemon.map_of(jit.pid) == during
    wait_for(lambda: not breakpoints(jit.pid))
    jit.flood(3, 4096, prefix="after")
    assert not symbols(jit.pid)
    assert not daemon.map_of(jit.pid)
