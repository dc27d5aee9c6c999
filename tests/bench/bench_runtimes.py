"""What real programs pay."""

import contextlib
import os
import re
import shutil
import time

import java
import perf
import pytest
from measure import ROUNDS, cpu_seconds, interleave, ratios, seconds, show
from programs import PROGRAMS, run_javac, start_javac
from rig import STATE, Daemon, cached, map_path, run, symbols

WARM_UP = 12
PROBE = re.compile("uprobe|exc_int3|exc_debug")


@contextlib.contextmanager
def serving():
    """A daemon with no past, which has dealt with the processes that are there."""
    daemon = Daemon()
    yield daemon
    daemon.stop()
    shutil.rmtree(STATE / "journal")


def show_probed_share(scratch, pid, work, target):
    """Far less noisy than a ratio of two runs, but blind to what probes do to caches."""
    shares = []
    for _ in range(5):
        with perf.recording(scratch / "data", pid, "-q", "-e", "cpu-clock", "-F", 4999):
            work()
        stacks = perf.stacks(scratch / "data", kernel=True)
        probed = sum(any(PROBE.search(frame.name) for frame in stack) for stack in stacks)
        shares.append(100 * probed / len(stacks))
    show("  % of its samples that are in a probe", shares, target)


@pytest.mark.parametrize("name", PROGRAMS)
def bench_start_up(name, scratch):
    program, own = PROGRAMS[name], []
    program.start(scratch, False)  # so that each daemon has inspected its file beforehand

    def once(own_map=False):
        child = program.start(scratch, own_map)
        program.work(child, scratch)
        child.process.stdin.close()
        usage = os.wait4(child.pid, 0)[2]
        return usage.ru_utime + usage.ru_stime

    def served():
        with serving() as daemon:
            before, result = cpu_seconds(daemon.pid), once()
            daemon.sync()
            own.append((cpu_seconds(daemon.pid) - before, daemon.status()["events"]))
        return result

    times = interleave({"plain": once, "served": served, "flag": lambda: once(True)}, 2 * ROUNDS)
    show(f"{name}: CPU seconds of a start-up", times["plain"])
    show("  with the daemon, over without", ratios(times["served"], times["plain"]), "<= 1.02")
    show("  with its own perf-map flag, over without", ratios(times["flag"], times["plain"]))
    show("  the daemon's own CPU time, over that", ratios([t for t, _ in own], times["plain"]))
    show("  events", [events for _, events in own])
    with serving():
        show_probed_share(scratch, os.getpid(), once, "<= 2")


@pytest.mark.parametrize("name", PROGRAMS)
def bench_steady_state(name, scratch):
    program, events = PROGRAMS[name], []
    child = program.start(scratch, False)

    def once():
        """Pieces of work a second, over one second, and each time after the same rest."""
        time.sleep(0.3)
        program.work(child, scratch)
        count, start = 0, time.perf_counter()
        while (took := time.perf_counter() - start) < 1:
            program.work(child, scratch)
            count += 1
        return count / took

    def served():
        with serving() as daemon:
            result = once()
            events.append(daemon.status()["events"])
        return result

    for _ in range(WARM_UP):
        once()
    times = interleave({"plain": once, "served": served}, 2 * ROUNDS)
    label = f"{name}: warm throughput with the daemon, over without"
    show(label, ratios(times["served"], times["plain"]), ">= 0.995")
    show("  events in a round", events)
    with serving():
        show_probed_share(scratch, child.pid, once, "<= 0.5")


def bench_rundown(scratch):
    jvm = start_javac(scratch, False)
    for _ in range(WARM_UP):
        run_javac(jvm, scratch)

    def ours():
        map_path(jvm.pid).unlink(missing_ok=True)
        daemon = Daemon("--runtime=hotspot", settle=False)
        start = time.time()
        daemon.sync()
        result = map_path(jvm.pid).stat().st_mtime - start
        daemon.stop()
        shutil.rmtree(STATE / "journal")
        return result

    def theirs():
        return seconds(lambda: run(java.tool(25, "jcmd"), jvm.pid, "Compiler.perfmap"))

    times = interleave({"ours": ours, "jcmd": theirs})
    show("warm JVM: seconds from the daemon's readiness to its map", times["ours"])
    show("  over jcmd Compiler.perfmap", ratios(times["ours"], times["jcmd"]), "<= 0.25")


def async_profiler():
    def fetch(directory):
        plugin = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"
        options = ("-Dartifact=tools.profiler:async-profiler:4.1", f"-DoutputDirectory={directory}")
        run("mvn", "-q", "-B", plugin, *options, cwd="/tmp", timeout=1800)
        shutil.unpack_archive(next(directory.glob("*.jar")), directory, "zip")

    return next(cached("async-profiler-4.1", fetch).glob("linux-x64/*.so"))


def bench_recording(daemon, scratch):
    jvm, sizes = start_javac(scratch, False), {"record": [], "-g": [], "async-profiler": []}
    images = []

    def work():
        return seconds(lambda: [run_javac(jvm, scratch) for _ in range(10)])

    def ours(name, *options):
        command = (*options, "-e", "cpu-clock", "-F", 99, "-o", scratch / "out", "-p", jvm.pid)
        with perf.jitsym_recording(*command):
            result = work()
        images.append(sum(f.stat().st_size for f in scratch.glob("out.images/*.so")) / 1024)
        sizes[name].append((scratch / "out").stat().st_size / 1024 / result)
        return result

    def theirs():
        load = (java.tool(25, "jcmd"), jvm.pid, "JVMTI.agent_load", async_profiler())
        run(*load, f'"start,event=cpu,interval=10101010,quiet,file={scratch}/out.jfr"')
        result = work()
        run(*load, f'"stop,file={scratch}/out.jfr"')
        sizes["async-profiler"].append((scratch / "out.jfr").stat().st_size / 1024 / result)
        return result

    for _ in range(WARM_UP // 2):
        work()
    variants = {"record": lambda: ours("record"), "-g": lambda: ours("-g", "-g")}
    times = interleave({"plain": work, **variants, "async-profiler": theirs})
    for name, size in sizes.items():
        show(f"javac at 99 Hz, {name}: time over unprofiled", ratios(times[name], times["plain"]))
        show("  KiB a second", size)
    show("KiB of images, for each recording of jitsym's", images)


@pytest.mark.parametrize("name", ["javac", "tsc", "csc", "mcs"])
def bench_journal_size(name, daemon, scratch):
    """Against a line for each symbol that is left, so code that was replaced counts against us."""
    PROGRAMS[name].start(scratch, False)
    daemon.sync()
    (segment,) = (STATE / "journal").iterdir()
    before = segment.stat().st_size
    child = PROGRAMS[name].start(scratch, False)
    PROGRAMS[name].work(child, scratch)
    daemon.sync()
    journal = segment.stat().st_size - before
    lines = sum(len(f"{s['start'][2:]} {s['size']:x} {s['name']}\n") for s in symbols(child.pid))
    show(f"{name}: journal bytes, with attachments, over map bytes", journal / lines)
