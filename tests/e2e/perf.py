"""Stock perf, as the judge of what our files say."""

import functools
import os
import re
import shutil
import signal
import subprocess
from collections import Counter, namedtuple
from contextlib import contextmanager
from pathlib import Path

from rig import CACHE, JITSYM, PATIENCE, PRIVATE, ROOT, SLOWDOWN, Child, run

PERF = run(ROOT / "scripts/find-tool", "perf").stdout.strip()
os.environ["PERF"] = PERF
SAMPLING = ("-e", "cpu-clock", "-F", "1999")
# About as many samples of the same work on an emulated machine.
SCALED_RATE = ("-F", str(1999 // SLOWDOWN))
SCALED_SAMPLING = ("-e", "cpu-clock", *SCALED_RATE)
NO_KERNEL = "--kallsyms=/dev/null"  # reading its symbols is most of a short run of perf
INLINED = " (inlined)"

Frame = namedtuple("Frame", "address name file offset", defaults=[None])
SourceFrame = namedtuple("SourceFrame", "name inlined line")
Leaf = namedtuple("Leaf", "pid time address name file")


@contextmanager
def recording(path, pid, *options):
    """Runs `perf record -g` on a process for exactly the block."""
    answers, answer_end = os.pipe()
    command = (PERF, "record", "-g", *(options or SAMPLING), "-o", path, "-p", pid, "-D", "-1")
    # Its thread for BPF events would hold up each end by a second.
    child = Child(
        *command, "--no-bpf-event", "--control", f"fd:0,{answer_end}", pass_fds=[answer_end]
    )
    os.close(answer_end)
    with open(answers, "rb", buffering=0) as acknowledgements:
        child.send("enable")
        assert acknowledgements.read(16).startswith(b"ack")
        yield
        child.process.send_signal(signal.SIGINT)
        assert child.process.wait(PATIENCE) in (0, -signal.SIGINT)


def record_command(path, *arguments):
    """`jitsym record`. The arguments end in -p PID, or in -- and a command."""
    limits = (f"--probe-under={CACHE}", f"--probe-under={PRIVATE}")
    return (JITSYM, "record", "-o", path, *limits, *SAMPLING, *arguments)


def jitsym_record(path, *arguments, **options):
    return run(*record_command(path, *arguments), **options)


@contextmanager
def jitsym_recording(*arguments, status=0):
    """Runs `jitsym record -p` for exactly the block."""
    child = Child(JITSYM, "record", *arguments, stderr=subprocess.STDOUT)
    while "Ctrl-C" not in (line := child.read()):
        print(line)
    yield
    child.process.send_signal(signal.SIGINT)
    assert child.process.wait(PATIENCE) == status


def stacks(path, *options, kernel=False, **run_options):
    """Each sample's frames, leaf first, as `perf script` shows them, but for inlined ones."""
    text = run(
        PERF,
        "script",
        "-i",
        path,
        "--max-stack=4096",
        "--no-inline",
        "-F",
        "pid,ip,sym,symoff,dso",
        *([] if kernel else [NO_KERNEL]),
        *options,
        **run_options,
    ).stdout
    frame = re.compile(
        r"^\s+([0-9a-f]+) (.*?)(?:\+0x([0-9a-f]+))? \(([^(]*(?: \(deleted\))?)\)$", re.MULTILINE
    )
    samples = (frame.findall(sample) for sample in text.split("\n\n"))
    return [
        [Frame(int(a, 16), n, f, int(o or "0", 16)) for a, n, o, f in frames if INLINED not in n]
        for frames in samples
        if frames
    ]


@functools.cache
def lines_of_images():
    """An environment in which perf skips the lines of native files, which would take minutes."""
    tool = PRIVATE / "lines-of-images/addr2line"
    tool.parent.mkdir()
    tool.write_text(
        '#!/bin/sh\nreadelf -S "$2" 2>&1 | grep -q " .jitsym " ||\n'
        '    { shift 2; set -- -e /bin/true "$@"; }\n'
        f'exec {shutil.which("addr2line")} "$@"\n'
    )
    tool.chmod(0o755)
    return os.environ | {"PERF_EXEC_PATH": str(tool.parent)}


def source_stacks(path):
    """The same with inlined functions, and with FILE:LINE where perf finds one."""
    options = ("--max-stack=4096", "--inline", "-F", "pid,ip,sym,srcline", NO_KERNEL)
    text = run(PERF, "script", "-i", path, *options, env=lines_of_images()).stdout
    frame = re.compile(r"^\t *[0-9a-f]+ (.*?)( \(inlined\))?$(?:\n  (\S+:[1-9]\d*)\b)?", re.M)
    return [
        [SourceFrame(*found) for found in frame.findall(sample)] for sample in text.split("\n\n")
    ]


@functools.cache
def kernel_functions():
    return {line.split()[2] for line in Path("/proc/kallsyms").read_text().splitlines()}


def without_kernel(names):
    """Of a folded stack, which has its root first."""
    while names and (names[-1] == "[kernel]" or names[-1] in kernel_functions()):
        names = names[:-1]
    return tuple(names)


def folded(path, leaf="", kernel=False):
    """Each stack of `jitsym report` from its root, with how often it was seen."""
    stacks = Counter()
    for line in run(JITSYM, "report", "-i", path, "--folded").stdout.splitlines():
        names, count = line.rsplit(" ", 1)
        stack = tuple(names.split(";")[1:])
        stack = stack if kernel else without_kernel(stack)
        if stack and leaf in stack[-1]:
            stacks[stack] += int(count)
    return stacks


def is_jit(frame):
    return bool(
        re.search(r"/perf-\d+\.map$|^//anon|^/memfd:|jitsym-(unnamed|[^/]*\.so$)", frame.file)
    )


def jit_leaves(path):
    """The samples that are in JIT code, each at its run-time address and its time in seconds."""
    options = ("--hide-call-graph", "--ns", "-F", "pid,time,ip,sym,dso", NO_KERNEL)
    text = run(PERF, "script", "-i", path, *options).stdout
    line = r"^\s*(\d+)\s+([\d.]+):\s+([0-9a-f]+) (.*) \(([^(]*(?: \(deleted\))?)\)$"
    leaves = [
        Leaf(int(pid), float(time), int(address, 16), name, file)
        for pid, time, address, name, file in re.findall(line, text, re.MULTILINE)
    ]
    return [leaf for leaf in leaves if is_jit(leaf)]


def names_by_address(entries):
    """A judge for rightly_named_share(), from a runtime's own (start, size, name) entries."""
    return lambda leaf: {n.strip() for a, size, n in entries if a <= leaf.address < a + size}


def rightly_named_share(path, judge, among=None):
    """The share of JIT samples that have a name. Fails if any of those names is wrong.

    `judge` takes a Leaf and returns the names that are right for it. It has to rest on something
    that jitsymd did not produce. `among` chooses the leaves that count.
    """
    leaves = list(filter(among, jit_leaves(path)))
    assert len(leaves) >= 200
    named = [leaf for leaf in leaves if leaf.name != "[unknown]"]
    wrong = [(leaf, right) for leaf in named if leaf.name.strip() not in (right := judge(leaf))]
    assert not wrong, (len(wrong), wrong[:5])
    return len(named) / len(leaves)


def no_name(leaf):
    """A judge for rightly_named_share(), where any name is wrong."""
    return set()


def report(path, *options, key="sym", **run_options):
    """The samples of each leaf function, as `perf report` counts them."""
    command = (
        PERF,
        "report",
        "-i",
        path,
        "--stdio",
        "--no-children",
        "-g",
        "none",
        "-q",
        "--no-inline",
        NO_KERNEL,
    )
    text = run(*command, "-F", f"sample,{key}", "-s", key, *options, **run_options).stdout
    counts = Counter()
    for count, name in re.findall(r"^\s*(\d+)\s+(?:\[.\] )?(.*?)\s*$", text, re.MULTILINE):
        counts[name] += int(count)
    return counts


def assert_three_to_one(counts, heavy, light):
    """`heavy` and `light` are patterns of names."""
    a, b = (sum(n for name, n in counts.items() if re.search(p, name)) for p in (heavy, light))
    assert a + b >= 500, counts
    assert 0.72 <= a / (a + b) <= 0.78, (a, b)
