"""What a rundown takes, and what a recording costs."""

import contextlib
import shutil
import statistics
import time

import java
import parts
import perf
import pytest
from measure import cpu_seconds, interleave, ratios, seconds, show
from programs import PROGRAMS, run_javac, start_javac
from rig import STATE, Daemon, jitsym, map_path, run, symbols

WARM_UP = 12
RATE = 99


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


def profilers(pid, scratch, rate):
    def ours(*options):
        command = (*options, "-e", "cpu-clock", "-F", rate, "-o", scratch / "out", "-p", pid)
        return perf.jitsym_recording(*command)

    return {
        "record": ours,
        "record through perf": lambda: ours("-m", "16M"),
        "record -g": lambda: ours("-g"),
        "async-profiler": lambda: java.async_profiling(25, pid, scratch / "out.jfr", 10**9 // rate),
    }


def bench_recording(daemon, scratch):
    """A sample's price comes from ten times the rate, at which it stands out from timer ticks."""
    jvm = java.start(
        25, "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Stolen::*", "Stolen"
    )

    def stolen(profiling):
        with profiling():
            jvm.ask(300)
            return int(jvm.ask(1000)) / 1e9

    variants = {"plain": contextlib.nullcontext} | profilers(jvm.pid, scratch, 1000)
    times = interleave({name: lambda p=p: stolen(p) for name, p in variants.items()})
    plain = statistics.median(times.pop("plain"))
    for name, values in times.items():
        show(f"{name}: microseconds for a sample", [(v - plain) * 1000 for v in values])
        show(f"  % at {RATE} Hz", [(v - plain) / 1000 * RATE * 100 for v in values])


def bench_recording_javac(scratch):
    """What a recording adds beyond its samples, and how large it is."""
    parts.prices()
    daemon, jvm, results = Daemon(), start_javac(scratch, False), []
    for _ in range(10 * WARM_UP):
        run_javac(jvm, scratch)
    for name, profiling in profilers(jvm.pid, scratch, RATE).items():
        with profiling():
            before = cpu_seconds(jvm.pid)
            with parts.metering(daemon, parts.Habits(0, 0), results):
                took = seconds(lambda: [run_javac(jvm, scratch) for _ in range(50)])
            work = cpu_seconds(jvm.pid) - before
        output = scratch / ("out" if "record" in name else "out.jfr")
        show(f"warm javac, {name}: KiB a second", output.stat().st_size / 1024 / took)
        if "record" in name:
            show("  % in probes", 100 * (sum(results[-1]) - results[-1].daemon) / work)
            show("  % in the daemon", 100 * results[-1].daemon / work)


@pytest.mark.parametrize("name", ["javac", "tsc", "csc", "mcs"])
def bench_journal_size(name, daemon, scratch):
    """Against a line for each symbol that is left, so code that was replaced counts against us."""
    PROGRAMS[name].start(scratch, False)
    jitsym("sync", "--detail")
    (segment,) = (STATE / "journal").iterdir()
    before = segment.stat().st_size
    child = PROGRAMS[name].start(scratch, False)
    PROGRAMS[name].work(child, scratch)
    daemon.sync()
    journal = segment.stat().st_size - before
    lines = sum(len(f"{s['start'][2:]} {s['size']:x} {s['name']}\n") for s in symbols(child.pid))
    show(f"{name}: journal bytes, with attachments, over map bytes", journal / lines)
