"""What is particular to arm64. These run in the guest."""

import os
import re
import shutil
import struct
from pathlib import Path

import churn
import java
import perf
import test_hotspot_lines as lines
from rig import PRIVATE, Daemon, Minijit, breakpoints, jitsym, run

SERVED = "itt"
PACIASP = struct.pack("<I", 0xD503233F)
INSTRUCTIONS = {
    "stp": 0xA9BF7BFD,
    "paciasp": 0xD503233F,
    "bti": 0xD503245F,
    "adrp": 0x90000000,
    "ret": 0xD65F03C0,
    "ldar": 0xC8DFFC00,
    "retaa": 0xD65F0BFF,
    "ldxr": 0xC85F7C00,
    "svc": 0xD4000001,
    "msr": 0xD51BD040,
    "yield": 0xD503203F,
}


def test_the_guest_signs_return_addresses_and_stacks_get_past_them(scratch):
    """minijit's inner function is a leaf, so only the link register has its caller."""
    assert " paca " in Path("/proc/cpuinfo").read_text()
    assert PACIASP in (PRIVATE / "minijit").read_bytes()
    perf.jitsym_record(scratch / "out", "--", PRIVATE / "minijit", "churn 10 200000 1 0", "exit")
    churn.assert_right(scratch / "out", rounds=10)
    stacks = perf.folded(scratch / "out", "heavy")
    assert {(stack[0], "main" in stack) for stack in stacks} == {("_start", True)}


def test_inlined_java_callers_are_those_of_the_jvms_own_traces(scratch):
    """As stock perf shows them, which here would add the link register to a chain."""
    Daemon("--runtime=hotspot")
    jvm = java.start(21, *lines.FLAGS, "Traced")
    for line in ("calls 2 5000", "calls 100000 0") * 2:
        jvm.ask(line)
    traces = lines.record(jvm, "calls 10 5000", scratch)
    assert len(traces) == 6
    assert set(lines.callers_of_spin(scratch / "out")) == traces


def test_a_runtime_that_is_not_ported_is_refused_by_name():
    daemon = Daemon("--runtime=dotnet")
    child = Minijit(PRIVATE / "like-dotnet")
    daemon.sync()
    reason = daemon.runtime_of(child.pid)["reason"]
    assert "not been tested with it on arm64" in reason
    doctor = jitsym("doctor", child.pid, check=False)
    assert (doctor.returncode, reason in doctor.stdout) == (1, True)


def kernel_probes(program, offset):
    """It looks at the instruction once a process has the file mapped."""
    child, tracing = Minijit(program), Path("/sys/kernel/tracing")
    if not (tracing / "uprobe_events").exists():
        run("mount", "-t", "tracefs", "none", tracing)
    (tracing / "uprobe_events").write_text(f"p:trial {program}:{offset:#x}\n")
    run("sh", "-c", f"echo 1 >{tracing}/events/uprobes/trial/enable", check=False)
    is_in = bool(breakpoints(child.pid))
    (tracing / "events/uprobes/trial/enable").write_text("0")
    (tracing / "uprobe_events").write_text("")
    return is_in


def test_a_hook_is_refused_just_where_the_kernel_would_not_probe_it(scratch):
    listed = run("nm", "-S", PRIVATE / "minijit").stdout
    start, size = (int(n, 16) for n in re.search(r"(\w+) (\w+) T iJIT_Notify", listed).groups())
    ours, kernels = {}, {}
    for name, word in INSTRUCTIONS.items():
        program = Path(shutil.copy(PRIVATE / "minijit", scratch / name))
        with program.open("r+b") as file:
            os.pwrite(file.fileno(), struct.pack("<I", word) * (size // 4), start)
        ours[name] = "cannot probe" not in jitsym("doctor", program, check=False).stdout
        kernels[name] = kernel_probes(program, start)
    assert ours == kernels
    assert 4 <= sum(ours.values()) <= len(ours) - 4
