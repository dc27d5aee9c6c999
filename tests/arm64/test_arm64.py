"""What is particular to arm64. These run in the guest."""

import struct
from pathlib import Path

import churn
import perf
from rig import CACHE, PRIVATE, Child, Daemon, jitsym

SERVED = "itt"
PACIASP = struct.pack("<I", 0xD503233F)


def test_the_guest_signs_return_addresses_and_stacks_get_past_them(scratch):
    """minijit's inner function is a leaf, so only the link register has its caller."""
    assert " paca " in Path("/proc/cpuinfo").read_text()
    assert PACIASP in (PRIVATE / "minijit").read_bytes()
    perf.jitsym_record(scratch / "out", "--", PRIVATE / "minijit", "churn 20 20000 1 0", "exit")
    churn.assert_right(scratch / "out", rounds=20)
    stacks = perf.folded(scratch / "out", "heavy")
    assert {(stack[0], "main" in stack) for stack in stacks} == {("_start", True)}


def test_a_runtime_that_is_not_ported_is_refused_by_name():
    daemon = Daemon("--runtime=luajit")
    child = Child(CACHE / "luajit/bin/luajit", "-e", "print('ready') io.flush() io.read()")
    assert child.read() == "ready"
    daemon.sync()
    reason = daemon.runtime_of(child.pid)["reason"]
    assert "not been tested with it on arm64" in reason
    doctor = jitsym("doctor", child.pid, check=False)
    assert (doctor.returncode, reason in doctor.stdout) == (1, True)
