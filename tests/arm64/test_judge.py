"""The judge of `make judge`, on the two compilers. It takes long for them to get warm here."""

from collections import Counter

import edges
import java
import judge
import node
import perf
import pytest
from measure import cpu_seconds
from rig import wait_for

SERVED = "hotspot,v8"
RATE, CPU_SECONDS = 299, 55


def give_verdict(label, child, scratch):
    with perf.jitsym_recording("-o", scratch / "out", "-F", RATE, "-p", child.pid):
        end = cpu_seconds(child.pid) + CPU_SECONDS
        wait_for(lambda: cpu_seconds(child.pid) > end)
    code = edges.MachineCode(child.pid)
    stacks = edges.stacks(scratch / "out", code.made)
    # A sample in the page where the kernel steps through a probed instruction has no callers.
    # Emulation makes those steps far slower than other code, so their share says nothing.
    outside = (stack for stack in stacks if not code.describe(stack[0]).startswith("[uprobes]"))
    judge.give_verdict(label, Counter(outside), code)


@pytest.mark.parametrize("version", [21])
def test_javac_has_no_wrong_caller(version, daemon, scratch):
    jvm = java.javac(version, scratch, "-XX:+UseG1GC")
    for _ in range(10):
        jvm.send("")
    give_verdict(f"javac, JDK {version}", jvm, scratch)


@pytest.mark.parametrize("version", [24])
def test_tsc_has_no_wrong_caller(version, daemon, scratch):
    child = node.Node(version)
    for _ in range(10):
        child.send(f"tsc('{node.typescript()}')")
    give_verdict(f"tsc, Node {version}", child, scratch)
