"""The cost of the daemon as a sum of parts, each of which can be counted or timed exactly."""

import contextlib
import ctypes
import functools
import os
import re
import shutil
import statistics
from collections import namedtuple
from pathlib import Path

import perf
from measure import cpu_seconds, interleave
from rig import STATE, Child, Daemon, compiled, run

SYS_BPF, BPF_ENABLE_STATS = 321, 32
UPROBE_PROGRAM = 2
BREAKPOINT_PAGES_MAX = 24  # of any runtime, with the page that the kernel single-steps in

# Seconds for one of each.
Prices = namedtuple("Prices", "trap step fault mapping")
# What one run of a program does that the daemon cannot count for us.
Habits = namedtuple("Habits", "stepped_share mappings")
# Seconds in all.
Parts = namedtuple("Parts", "traps bpf faults mappings daemon")


@contextlib.contextmanager
def serving(*options):
    """A daemon with no past, which has dealt with the processes that are there."""
    daemon = Daemon(*options)
    yield daemon
    daemon.stop()
    shutil.rmtree(STATE / "journal")


@contextlib.contextmanager
def bpf_statistics():
    """The kernel counts and times the runs of BPF programs while this descriptor is open."""
    libc = ctypes.CDLL(None, use_errno=True)
    fd = libc.syscall(SYS_BPF, BPF_ENABLE_STATS, ctypes.byref(ctypes.c_uint32(0)), 4)
    assert fd >= 0, os.strerror(ctypes.get_errno())
    yield
    os.close(fd)


def bpf_usage(pid):
    """The hits of a process's probes, and the seconds of all its BPF programs."""
    hits = nanoseconds = 0
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            fields = dict(re.findall(r"^(\w+):\s+(\d+)$", path.read_text(), re.MULTILINE))
            if "prog_type" in fields:
                nanoseconds += int(fields["run_time_ns"])
                hits += int(fields["run_cnt"]) * (int(fields["prog_type"]) == UPROBE_PROGRAM)
    return hits, nanoseconds / 1e9


@contextlib.contextmanager
def empty_probes(file, *stepped_only):
    probe = Child(Path(os.environ["JITSYM_BUILD"]) / "empty_probe", file, *stepped_only)
    probe.read()
    yield probe
    probe.finish()


def unit_costs(name="unit_costs", *options):
    return compiled("unit_costs.c", name, *options)


def step_seconds(child, step, count):
    return int(child.ask(f"{step} {count}")) / 1e9


def added_seconds(program, step, setting):
    """What a setting adds to one step."""
    child, count = Child(program), 20_000

    def plain():
        return step_seconds(child, step, count) / count

    def changed():
        with setting():
            return plain()

    times = interleave({"plain": plain, "changed": changed}, 5)
    child.finish()
    return statistics.median(times["changed"]) - statistics.median(times["plain"])


@functools.cache
def prices():
    pushing, stepping = unit_costs(), unit_costs("unit_costs_stepped", "-DSTEPPED")
    child = Child(pushing)
    fault = statistics.median(step_seconds(child, "copy", 20_000) / 20_000 for _ in range(5))
    child.finish()
    return Prices(
        added_seconds(pushing, "emit", lambda: empty_probes(pushing)),
        added_seconds(stepping, "emit", lambda: empty_probes(stepping)),
        fault,
        added_seconds(pushing, "map", lambda: serving("--runtime=gdb")),
    )


def habits(file, once, scratch):
    """`once` runs a program whose runtime is in `file`."""
    with bpf_statistics(), empty_probes(file) as every, empty_probes(file, "stepped") as stepped:
        with perf.recording(scratch / "mappings", os.getpid(), "-q", "-e", "dummy"):
            once()
        share = bpf_usage(stepped.pid)[0] / max(bpf_usage(every.pid)[0], 1)
    records = run(perf.PERF, "script", "-i", scratch / "mappings", "--show-mmap-events").stdout
    own = f"PERF_RECORD_MMAP2 {os.getpid()}/"
    return Habits(share, records.count("PERF_RECORD_MMAP2") - records.count(own))


@contextlib.contextmanager
def metering(daemon, habit, results):
    """Appends the Parts of the block to `results`."""
    price = prices()
    with bpf_statistics():
        (hits, bpf), own = bpf_usage(daemon.pid), cpu_seconds(daemon.pid)
        yield
        own = cpu_seconds(daemon.pid) - own
        hits, bpf = (
            now - then for now, then in zip(bpf_usage(daemon.pid), (hits, bpf), strict=True)
        )
    trap = price.trap + habit.stepped_share * (price.step - price.trap)
    faults = BREAKPOINT_PAGES_MAX * price.fault if hits else 0
    results.append(Parts(hits * trap, bpf, faults, habit.mappings * price.mapping, own))
