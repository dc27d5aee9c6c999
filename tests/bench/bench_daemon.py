"""What the daemon costs and can take, measured with minijit."""

import contextlib
import operator
import os
import re
import shutil
import signal
import statistics
import subprocess
import time
from pathlib import Path

import java
import perf
import pytest
from measure import ROUNDS, cpu_seconds, interleave, ratios, seconds, show
from programs import run_javac
from rig import (
    JITSYM,
    PRIVATE,
    SLOT,
    STATE,
    Child,
    Daemon,
    Minijit,
    compiled,
    jitsym,
    map_path,
    run,
    status_field,
    wait_for,
)

MILLION = 1_000_000
MINIJIT = PRIVATE / "minijit"


def end(daemon, *children):
    for child in children:
        child.kill()
    daemon.stop()
    run("find", STATE, *Path("/tmp").glob("perf-*.map"), "!", "-type", "d", "-delete")


def bench_cost_of_an_event():
    jit, count = Minijit(), 100_000

    def cost():
        before = cpu_seconds(jit.pid)
        jit.do("flood", 0, count, count, "a_function_with_a_name_of_the_usual_length")
        return (cpu_seconds(jit.pid) - before) / count * 1e9

    def served(paused=False):
        daemon = Daemon()
        with daemon.paused() if paused else contextlib.nullcontext():
            result = cost()
        assert daemon.status()["dropped"] == 0
        end(daemon)
        return result

    def empty():
        probe = Child(Path(os.environ["JITSYM_BUILD"]) / "empty_probe", MINIJIT)
        probe.read()
        result = cost()
        probe.finish()
        return result

    variants = {"served": served, "paused": lambda: served(True), "empty": empty}
    costs = interleave({"plain": cost, **variants}, 2 * ROUNDS)
    ours, alone, theirs = (list(map(operator.sub, costs[k], costs["plain"])) for k in variants)
    show("nanoseconds that an ITT event costs its sender", ours)
    show("  over an empty uprobe on the same instruction", ratios(ours, theirs), "<= 1.5")
    show("  the same, with the daemon paused and the other CPU idle", ratios(alone, theirs))


def bench_a_million_events(scratch):
    lost = {"ours": [], "bpftrace": []}

    def ours():
        jit, daemon = Minijit(), Daemon()
        took = seconds(lambda: (jit.do("flood", 0, MILLION, MILLION, "f"), daemon.sync()))
        lines = map_path(jit.pid).read_bytes().count(b"\n")
        lost["ours"].append(MILLION - lines)
        end(daemon, jit)
        return lines / took

    def theirs():
        word = "*uptr((uint{} *)(arg1 + {}))".format
        line = f'printf("%lx %x %s\\n", {word(64, 16)}, {word(32, 24)}, str({word(64, 8)}));'
        script, output = f"uprobe:{MINIJIT}:iJIT_NotifyEvent {{ {line} }}", scratch / "lines"
        environment = {**os.environ, "BPFTRACE_PERF_RB_PAGES": "4096"}  # as much buffer as ours
        output.write_text("")
        command = ("bpftrace", "-q", "-o", output, "-e", script)
        tracer = Child(*command, env=environment, stderr=subprocess.DEVNULL)
        jit = Minijit()
        wait_for(lambda: jit.flood(100, prefix="early") and output.stat().st_size)
        start = time.time()
        jit.do("flood", 0, MILLION, MILLION, "f")
        wait_for(lambda: time.time() - output.stat().st_mtime > 0.5)
        took = output.stat().st_mtime - start
        tracer.process.send_signal(signal.SIGINT)
        tracer.process.wait()
        jit.kill()
        lines = output.read_bytes().count(b" f_")
        lost["bpftrace"].append(MILLION - lines)
        return lines / took

    rates = interleave({"ours": ours, "bpftrace": theirs}, ROUNDS // 2 + 1)
    show("a million events at full speed: lines a second", rates["ours"])
    show("  over bpftrace's", ratios(rates["ours"], rates["bpftrace"]), ">= 2")
    show("  most that were lost in a round", max(lost["ours"]), "0")
    show("  lost by bpftrace", lost["bpftrace"])


def peak_without_ring(pid):
    """In KiB. The ring is mapped twice, end to end."""
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    ring = re.findall(r"anon_inode:bpf-map\n(?:.*\n)*?Rss:\s*(\d+)", smaps)
    return status_field(pid, "VmHWM") - sum(map(int, ring))


def bench_memory_and_idleness():
    daemon = Daemon()
    show("idle: peak MiB without the ring", peak_without_ring(daemon.pid) / 1024, "<= 16")
    java.start(25, "Ratio")
    jit = daemon.minijit()
    time.sleep(3)
    before = cpu_seconds(daemon.pid)
    time.sleep(61)  # with the rescan and the journal's mark, which come once a minute
    show("idle: % of a core", (cpu_seconds(daemon.pid) - before) / 61 * 100, "< 0.1")

    before, names = peak_without_ring(daemon.pid), 0
    for part in range(100):
        names += sum(len(e[2]) for e in jit.flood(10000, part * 10000 * SLOT, prefix="function"))
        daemon.sync()
    grown = (peak_without_ring(daemon.pid) - before) * 1024
    show(
        "peak bytes for each of a million symbols, less its name",
        (grown - names) / MILLION,
        "<= 100",
    )


@pytest.mark.parametrize("options", [(), ("--always-detail",)])
def bench_delay(options):
    daemon = Daemon(*options)
    jit = daemon.minijit()
    jit.flood(10000, offset=1 << 20)
    daemon.sync()
    for kind, slots in (("new", 1000), ("reused", 1)):
        delays = []
        for number in range(150):
            name, start = f"{kind}_{number}", time.perf_counter()
            jit.load(number % slots * SLOT, SLOT, name)
            while f" {name}\n".encode() not in map_path(jit.pid).read_bytes():
                time.sleep(0.001)
            delays.append((time.perf_counter() - start) * 1000)
            time.sleep(number % 7 * 0.005)
        show(f"ms from emit to a line in a map of 10,000, {kind} address {options}", delays)
        show("  p99", statistics.quantiles(delays, n=100)[98], "< 100" * len(options))


def bench_scaling():
    def measured(work, amount):
        holder, daemon = Minijit(), Daemon()
        before = cpu_seconds(daemon.pid), peak_without_ring(daemon.pid)
        children = work(holder, amount)
        daemon.sync()
        assert daemon.status()["dropped"] == 0
        after = cpu_seconds(daemon.pid), peak_without_ring(daemon.pid)
        end(daemon, holder, *children)
        return after[0] - before[0], after[1]

    def emit(jit, amount, slots):
        for part in range(amount):
            jit.do("flood", part % slots * 1000 * SLOT, 1000, 1000, "f")
            jit.do("spin", 62 << 20, 63 << 20, 1000)
        return ()

    works = {
        "symbols": lambda jit, amount: emit(jit, amount, amount),
        "churn": lambda jit, amount: emit(jit, amount, 10),
        "processes": lambda _, n: [Minijit(MINIJIT, "flood 0 200 200 f") for _ in range(n)],
    }
    for name, work in works.items():
        results = interleave({n: lambda n=n, w=work: measured(w, n) for n in (100, 1000)}, 3)
        for column, what in enumerate(("CPU time", "peak memory")):
            large, small = ([result[column] for result in results[n]] for n in (1000, 100))
            show(f"ten times the {name}: {what}", ratios(large, small), "<= 12")
        show("  CPU seconds for the larger", [result[0] for result in results[1000]])


def bench_many_processes_of_one_runtime(scratch):
    """Each has probes of its own, up to the daemon's limit, and the rest are polled."""
    program = compiled("gdb_jit.c", "gdb_jit")

    def cost(child, count=20_000):
        before = cpu_seconds(child.pid)
        child.ask(count)
        return (cpu_seconds(child.pid) - before) / count * 1e6

    def measured(count):
        children = [Child(program) for _ in range(count)]
        for child in children:
            child.ask(1)
        daemon = Daemon("--runtime=gdb", settle=False)
        settled = seconds(daemon.sync)
        probed = {p["pid"] for p in daemon.status()["processes"] if not p["polled"]}
        event = cost(next(child for child in children if child.pid in probed))
        start = seconds(lambda: [run(program, input="") for _ in range(100)]) * 10
        daemon.sync()
        before = cpu_seconds(daemon.pid)
        time.sleep(2)
        idle = (cpu_seconds(daemon.pid) - before) / 2 * 100
        stopping = seconds(daemon.stop)
        end(daemon, *children)
        return len(probed), event, start, settled, idle, stopping

    results = interleave({n: lambda n=n: measured(n) for n in (1, 200, 1000)}, 3)
    columns = (
        "with probes",
        "microseconds that an event costs",
        "milliseconds to run one more",
        "seconds to serve them all",
        "% of a core while they are idle",
        "seconds to stop the daemon",
    )
    for count, rounds in results.items():
        for column, label in enumerate(columns):
            show(f"{count} processes: {label}", [result[column] for result in rounds])


def bench_polling_a_warm_jvm(scratch):
    jvm = java.javac(25, scratch)
    for _ in range(10):
        run_javac(jvm, scratch)
    daemon = Daemon("--polled", "--runtime=hotspot")
    before, start = cpu_seconds(daemon.pid), time.monotonic()
    while time.monotonic() < start + 90:
        run_javac(jvm, scratch)
    used = (cpu_seconds(daemon.pid) - before) / (time.monotonic() - start)
    show("polling a warm and busy javac: % of a core", used * 100, "< 1")
    show("  its symbols", daemon.describe(jvm.pid)["symbols"])


def bench_a_storm_of_forks():
    daemon = Daemon("--keep-size=256M")
    parent, other = daemon.minijit(), daemon.minijit()
    parent.flood(100_000)
    other.flood(1)
    daemon.sync()
    parent.send("forks 2000 0")
    delays = []
    while not parent.has_output() or len(delays) < 50:
        name, start = f"during_{len(delays)}", time.perf_counter()
        other.load((len(delays) + 1) * SLOT, SLOT, name)
        wait_for(lambda: f" {name}\n" in map_path(other.pid).read_text())  # noqa: B023
        delays.append(time.perf_counter() - start)
    show("2,000 forks of 100,000 symbols: longest wait for another's name, s", max(delays), "< 1")


def bench_inject(daemon, scratch):
    jit, home = daemon.minijit(), {**os.environ, "HOME": str(scratch)}

    def record(name, microseconds):
        sampling = ("-q", "-e", "cpu-clock", "-F", 9999, "-k", "mono")
        with perf.recording(scratch / name, jit.pid, *sampling):
            jit.do("churn", 2500, microseconds, 100, 0)  # four functions a round
        daemon.sync()

    def inject(name):
        """Returns its peak memory."""
        command = (JITSYM, "inject", "-i", scratch / name, "-o", scratch / "out")
        return int(run("time", "-f%M", *command).stderr.split()[-1])

    def theirs():
        paths = ("-i", scratch / "marked", "-o", scratch / "theirs")
        took = seconds(lambda: run(perf.PERF, "inject", "--jit", *paths, env=home, timeout=900))
        assert len(list(scratch.glob("marked.images/jitted-*.so"))) >= 10000
        run("find", scratch, "-name", "jitted-*", "-prune", "-exec", "rm", "-r", "{}", "+")
        shutil.rmtree(scratch / ".debug", ignore_errors=True)
        return took

    record("short", 200)
    jitsym("inject", "--jitdump", "-i", scratch / "short", "-o", scratch / "marked")
    times = interleave({"ours": lambda: seconds(lambda: inject("short")), "perf": theirs}, 3)
    show("10,000 functions: seconds of jitsym inject", times["ours"])
    show("  perf inject --jit, over that", ratios(times["perf"], times["ours"]), ">= 20")
    images = len(list(scratch.glob("out.images/*.so")))
    show("  images that a run adds", images / len(times["ours"]), "1")
    jit = daemon.minijit()
    record("long", 2000)
    show("  peak memory for ten times the samples", inject("long") / inject("short"), "about 1")

    (segment,) = (STATE / "journal").iterdir()
    names = (
        f"{via}{w}_{n}" for via in ("", "via_") for w in ("heavy", "light") for n in range(2500)
    )
    lines = 2 * sum(len(f"{jit.area:x} {SLOT:x} {name}\n") for name in names)
    show(
        "  journal bytes over the same events as map lines",
        segment.stat().st_size / lines,
        "<= 0.25",
    )
