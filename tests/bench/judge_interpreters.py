"""Interpreted frames of real programs, against py-spy's and those of V8's own profiler."""

import json
import re
import signal
import subprocess
import sys
from collections import Counter

import cpython
import node
import perf
import pytest
from judge_inlining import TYPESCRIPT, count, folded, give_verdict, our_stacks
from rig import PATIENCE, Child, cached, run

SERVED = "v8,cpython"
WHOLE_MIN = 0.99


def assert_whole(label, stacks):
    broken = re.compile(r"\[cut stack|\[missing frames|\[unknown function|InterpreterEntry.*;")
    whole = sum(n for stack, n in stacks if not broken.search(";".join(stack)))
    total = sum(n for _, n in stacks)
    print(f"\n{label}: {whole / total:.2%} of {total} stacks are whole")
    assert whole >= WHOLE_MIN * total


def compare(label, ours, theirs, totals=(False, True)):
    """Both are lists of (functions from the root, samples)."""
    for total in totals:
        measure = "total" if total else "self"
        give_verdict(f"{label}, {measure} time", *(count(s, str, total) for s in (ours, theirs)))


def keeping(pattern, stacks):
    """Only the frames that match, each as its groups."""
    return [
        ([" ".join(found.groups()) for f in stack if (found := re.search(pattern, f))], samples)
        for stack, samples in stacks
    ]


def py_spy():
    def install(directory):
        command = (sys.executable, "-m", "pip", "install", "--no-deps", "py-spy==0.4.4")
        run(*command, "--target", directory, timeout=1800)

    return cached("py-spy-0.4.4", install) / "bin/py-spy"


@pytest.mark.parametrize("jit", [0, 1], ids=["interpreter", "jit"])
@pytest.mark.parametrize("version", ["3.13", "3.14"])
def judge_python_against_py_spy(version, jit, daemon, scratch):
    process = cpython.Python(version, jit=jit)
    work = "spend(30000, __import__('traced').library)"
    with perf.jitsym_recording("-o", scratch / "out", *perf.SAMPLING, "-p", process.pid):
        process.do(work)
    options = ("--rate", 499, "--format", "raw", "--full-filenames", "-o", scratch / "theirs")
    spy = Child(py_spy(), "record", *options, "--pid", process.pid, stderr=subprocess.STDOUT)
    assert "Sampling" in spy.read()
    process.do(work)
    spy.process.send_signal(signal.SIGINT)
    assert spy.process.wait(PATIENCE) == 0
    label, ours = f"Python {version}, JIT {jit}", our_stacks(scratch)
    assert_whole(label, ours)
    compare(
        label,
        keeping(r"^py::([^:]+):(\S+/lib/[^: ]+)", ours),
        keeping(r"^(\S+) \((\S+/lib/[^:)]+)", folded((scratch / "theirs").read_text())),
    )


@pytest.mark.parametrize("version", node.VERSIONS)
def judge_jitless_node_against_its_own_profiler(version, daemon, scratch):
    flags = ("--jitless", "--cpu-prof", "--cpu-prof-interval=613", "--cpu-prof-name=theirs")
    script = node.typescript() / "typescript.js"
    program = TYPESCRIPT.replace("i < 25", "i < 3")
    command = (node.home(version) / "bin/node", *flags, "-e", program, script)
    perf.jitsym_record(scratch / "out", "--", *command, cwd=scratch, timeout=10 * PATIENCE)
    profile = json.loads((scratch / "theirs").read_text())
    hits, paths, theirs = Counter(profile["samples"]), {}, []
    for entry in profile["nodes"]:  # a parent comes before its children
        frame, path = entry["callFrame"], paths.get(entry["id"], [])
        if frame["url"].endswith(script.name):
            path = [*path, f"{frame['lineNumber'] + 1}:{frame['columnNumber'] + 1}"]
        paths |= dict.fromkeys(entry.get("children", ()), path)
        theirs.append((path, hits[entry["id"]]))
    # V8's profiler gives the collector's time to no function.
    ours = [
        (stack, samples)
        for stack, samples in our_stacks(scratch)
        if "Heap::CollectGarbage" not in " ".join(stack)
    ]
    label = f"tsc, Node {version} with --jitless"
    assert_whole(label, our_stacks(scratch))
    # It also loses the caller of a builtin that has no frame, so its self times judge nothing.
    compare(label, keeping(rf"{script.name}:(\d+:\d+)", ours), theirs, totals=[True])
