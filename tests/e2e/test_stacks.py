import os
import re
import shutil
from collections import Counter

import churn
import java
import perf
import pytest
from rig import PRIVATE, Daemon, jitsym

SERVED = "itt,hotspot"
CUT = "[cut stack]"
CHAIN = ("Chain.main", "Chain.loop", "Chain$Outer", "Chain$Middle", "Chain$Inner")


def user_stacks(path):
    """Frames from the root to the leaf."""
    stacks = ([f for f in reversed(stack) if f.address < 1 << 56] for stack in perf.stacks(path))
    return [stack for stack in stacks if stack]


def reaches_entry(stack):
    return CUT not in stack[0].name and "libc.so" in stack[0].file


@pytest.mark.parametrize("version", [17, 25])
def test_a_hot_java_chain_is_exact(version, scratch):
    command = (java.tool(version, "java"), "-cp", java.classes(), "Chain")
    perf.jitsym_record(scratch / "out", "--", *command, input="2000\n")
    hot = [s for s in user_stacks(scratch / "out") if re.search(r"Chain\$\w+\.run", s[-1].name)]
    assert len(hot) > 500

    def shape(stack):
        java_part = [frame.name for frame in stack if perf.is_jit(frame)][1:]
        names = tuple(re.sub(r"^\w+ |([ABC]\.run)?\(.*", "", name) for name in java_part)
        return names, reaches_entry(stack) and "JavaMain" in {frame.name for frame in stack}

    shapes = Counter(shape(stack) for stack in hot)
    right = {(CHAIN[:depth], True) for depth in (3, 4, 5)}
    assert sum(shapes[one] for one in right) >= 0.99 * len(hot), shapes
    # The rest may be cut, but may not have wrong callers.
    assert [[f.name for f in s] for s in hot if shape(s) not in right and s[0].name != CUT] == []


@pytest.mark.parametrize("version", [17, 25])
def test_the_stacks_of_javac_reach_the_entry_of_their_thread(version, daemon, scratch):
    jvm = java.javac(version, scratch)
    daemon.sync()
    with perf.recording(
        scratch / "in",
        jvm.pid,
        "-e",
        "cpu-clock",
        "-F",
        "499",
        "-z",
        "-m",
        "16M",
        "--call-graph",
        "dwarf,65528",
    ):
        assert (jvm.ask("go"), jvm.read()) == ("started", "0")
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    stacks = [
        s for s in user_stacks(scratch / "out") if any(perf.is_jit(f) and f.name != CUT for f in s)
    ]
    assert len(stacks) > 500
    cut = Counter((s[1].name, len(s) == 2) for s in stacks if not reaches_entry(s))
    assert cut.total() <= 0.05 * len(stacks), cut
    assert all(s[0].name == CUT for s in stacks if not reaches_entry(s))
    # main() ran before the recording, and is never compiled.
    in_main = [s for s in stacks if any(frame.name == "JavaMain" for frame in s)]
    assert len(in_main) > 0.9 * len(stacks)
    assert all(any(f.name == "void Compile.main(java.lang.String[])" for f in s) for s in in_main)


@pytest.mark.parametrize("version", java.VERSIONS)
def test_interpreted_frames_are_named_when_the_jvm_came_first(version, scratch):
    jvm = java.start(
        version, "-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Ratio::*", "Ratio"
    )
    jvm.ask(40)
    Daemon()
    with perf.recording(scratch / "in", jvm.pid, *perf.SAMPLING, "--call-graph", "dwarf,4096"):
        jvm.ask(600)
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    leaves = [s for s in user_stacks(scratch / "out") if "Ratio." in s[-1].name]
    assert {stack[-1].name for stack in leaves} >= {
        "void Ratio.heavy(long)",
        "void Ratio.light(long)",
    }
    assert {s[-2].name for s in leaves if "(long)" in s[-1].name} == {
        "void Ratio.main(java.lang.String[])"
    }
    assert sum(n for name, n in perf.report(scratch / "out").items() if "Ratio." in name) > 500


def test_a_dwarf_recording_is_named_and_keeps_its_native_frames(daemon, scratch):
    jit = daemon.minijit()
    with perf.recording(scratch / "in", jit.pid, *perf.SAMPLING, "--call-graph", "dwarf"):
        jit.do("churn 200 1000 1 0")
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    churn.assert_right(scratch / "out", rounds=200)
    stacks = [stack for stack in user_stacks(scratch / "out") if perf.is_jit(stack[-1])]
    whole = [stack for stack in stacks if stack[0].name != CUT]
    assert len(whole) > 0.99 * len(stacks)
    assert {(s[0].name, "main" in {f.name for f in s}) for s in whole} == {("_start", True)}


def test_a_stack_that_is_too_short_is_marked_as_cut(scratch):
    command = ("--call-graph", "dwarf,64", "--", PRIVATE / "minijit", "churn 50 1000 1 0", "exit")
    assert "unwound" in perf.jitsym_record(scratch / "out", *command).stderr
    stacks = [
        stack for stack in user_stacks(scratch / "out") if perf.is_jit(stack[-1]) and len(stack) > 1
    ]
    assert len(stacks) > 200
    assert {stack[0].name for stack in stacks} == {CUT}


def test_a_stack_through_a_file_that_is_gone_is_marked_as_cut(daemon, scratch):
    program = shutil.copy(PRIVATE / "minijit", scratch)
    jit = daemon.minijit(program)
    with perf.recording(scratch / "in", jit.pid, *perf.SAMPLING, "--call-graph=dwarf"):
        jit.do("churn 1 30000 1 0")

    def whole_share():
        summary = jitsym("inject", "-i", scratch / "in", "-o", scratch / "out").stderr
        return float(re.search(r"to their root \(([\d.]+)%", summary)[1])

    assert whole_share() > 95
    os.unlink(program)
    assert whole_share() == 0
