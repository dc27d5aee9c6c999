import bisect
import re

import dotnet
import perf
import pytest
from rig import Daemon, jitsym, run

SERVED = "coreclr"
DYNAMICS = 5000
SAMPLING = ("-e", "cpu-clock", "-F", "4999", "-k", "mono")


def managed_leaves(path):
    """The samples in the runtime's own memory or in an assembly. Times are in nanoseconds."""
    text = run(perf.PERF, "script", "-i", path, "-G", "--ns", "-F", "pid,time,ip,sym,dso").stdout
    samples = re.findall(r"^ *(\d+) +(\d+)\.(\d+): +(\w+) (.*) \((/.*)\)$", text, re.MULTILINE)
    leaves = (
        perf.Leaf(int(pid), int(seconds + fraction), int(address, 16), name, file)
        for pid, seconds, fraction, address, name, file in samples
    )
    return [leaf for leaf in leaves if leaf.file.endswith(".dll") or perf.is_jit(leaf)]


def assert_rightly_named(path, oracle, label):
    """Nearly all samples have a name, and none has one that the runtime's jitdump contradicts."""
    leaves = managed_leaves(path)
    named = [leaf for leaf in leaves if leaf.name != "[unknown]"]
    print(f"{label}: {len(named)} of {len(leaves)} samples have a name")
    assert len(leaves) > 200
    assert len(named) >= 0.99 * len(leaves)
    assert any(leaf.name.endswith("[PreJIT]") for leaf in named)
    assert any(leaf.name.startswith("stub ") for leaf in named)

    (pid,) = {leaf.pid for leaf in leaves}
    methods = [entry for entry in dotnet.own_list(oracle, pid) if not entry[2].startswith("stub ")]
    own_names, listed = perf.names_by_address(methods), {name for *_, name in methods}

    def is_right(leaf):
        if names := own_names(leaf):
            return leaf.name in names
        # Outside its methods lie stubs, and the precompiled P/Invokes, which it does not list.
        is_pinvoke = leaf.name.endswith("[PreJIT]") and leaf.name not in listed
        return leaf.name.startswith("stub ") or is_pinvoke

    assert [leaf for leaf in named if not is_right(leaf)] == []


def record_workload(version, path, command, oracle=None):
    """Returns the workload's answer."""
    variables = (f"{name}={value}" for name, value in dotnet.variables(oracle).items())
    program = ("env", "-i", *variables, dotnet.root(version) / "dotnet", dotnet.workload())
    options = (*SAMPLING[2:], "--call-graph=fp")
    result = perf.jitsym_record(path, *options, "--", *program, input=f"{command}\n")
    _, answer = result.stdout.splitlines()
    return answer


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_record_gives_the_samples_of_the_compiler_the_runtimes_names(version, scratch):
    command = dotnet.compile_command(version, scratch)
    assert record_workload(version, scratch / "data", command, oracle=scratch) == "0"
    assert_rightly_named(scratch / "data", scratch, f".NET {version}")


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_record_names_each_short_lived_dynamic_method_with_no_variable_set(version, scratch):
    times = record_workload(version, scratch / "data", f"dynamics {DYNAMICS} 1500000")
    turns = [tuple(map(int, turn.split(","))) for turn in times.split()]

    # The workload's own clock says which of them was running at each instant.
    seen, unnamed = set(), 0
    for leaf in managed_leaves(scratch / "data"):
        number = bisect.bisect(turns, (leaf.time + 1,)) - 1
        running = number >= 0 and leaf.time <= turns[number][1]
        if "brief_" in leaf.name:
            assert running
            assert f"dynamicClass::brief_{number}(int64)" in leaf.name
            seen.add(number)
        unnamed += running and leaf.name == "[unknown]"
    print(f".NET {version}: {len(seen)} dynamic methods sampled, {unnamed} samples unnamed")
    assert len(turns) == DYNAMICS
    assert len(seen) >= 0.9 * DYNAMICS
    assert unnamed == 0


def test_inject_names_a_process_that_was_there_before_the_daemon(scratch):
    child = dotnet.start(8, scratch)
    assert child.ask(dotnet.compile_command(8, scratch)) == "0"
    daemon = Daemon()
    with perf.recording(scratch / "in", child.pid, *SAMPLING):
        assert child.ask(dotnet.compile_command(8, scratch)) == "0"
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    assert_rightly_named(scratch / "out", scratch, "after a rundown")

    # Far fewer stay listed than were made, so the test above is about reused addresses.
    child.ask(f"dynamics {DYNAMICS} 1")
    assert 0 < sum("brief_" in name for _, _, name in daemon.map_of(child.pid)) < DYNAMICS / 5
