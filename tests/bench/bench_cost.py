"""What programs pay while nobody profiles them."""

import shutil
import time
from pathlib import Path

import parts
import pytest
from measure import ROUNDS, cpu_seconds, interleave, show, show_mean
from parts import Habits, Parts, metering, serving
from programs import PROGRAMS, SHORT_PROGRAMS, run_once
from rig import Child, Minijit

AFTERMATH = 0.6  # seconds in which the daemon finishes with a process, and flushes its journal
WARM_UP = 12


def show_parts(label, results, works, target):
    pairs = list(zip(results, works, strict=True))
    show(f"{label}, % by parts", [100 * sum(result) / work for result, work in pairs], target)
    for index, name in enumerate(Parts._fields):
        show(f"    {name}", [100 * result[index] / work for result, work in pairs])


def added_percent(above, below):
    return [100 * (a / b - 1) for a, b in zip(above, below, strict=True)]


def bench_prices():
    for name, price in parts.prices()._asdict().items():
        show(f"microseconds for a {name}", price * 1e6)


def bench_a_planted_cost():
    """Arithmetic with as many ITT events as make a probed copy of a program 1% slower."""
    program, results, steps = parts.unit_costs(), [], 20_000
    parts.prices()
    with serving("--runtime=itt") as daemon:
        probed, unprobed = Child(program), Child(shutil.copy(program, "/tmp/unprobed"))
        daemon.sync()

        def seconds(child, events):
            return sum(
                parts.step_seconds(child, *step) for step in (("emit", events), ("work", steps))
            )

        def added(events, rounds):
            times = interleave(
                {c: lambda c=c: seconds(c, events) for c in (probed, unprobed)}, rounds
            )
            return added_percent(times[probed], times[unprobed]), sum(times[unprobed])

        many, _ = added(2000, 50)
        events = round(2000 * len(many) / sum(many))
        with metering(daemon, Habits(0, 0), results):
            percents, work = added(events, 100 * ROUNDS)
    show_mean(f"{events} events in each round: % by the plain ratio", percents, "about 1")
    show("  % by parts, less the daemon's", 100 * (sum(results[0]) - results[0].daemon) / work)


@pytest.mark.parametrize("name", PROGRAMS | SHORT_PROGRAMS)
def bench_start_up(name, scratch):
    program, results = (PROGRAMS | SHORT_PROGRAMS)[name], []
    habits = parts.habits(program.file(), lambda: run_once(program, scratch), scratch)
    parts.prices()

    def served():
        with serving() as daemon:
            run_once(SHORT_PROGRAMS.get(name) or program, scratch)  # its files are inspected once
            time.sleep(AFTERMATH)
            with metering(daemon, habits, results):
                took = run_once(program, scratch)
                time.sleep(AFTERMATH)
        for path in Path("/tmp").glob("perf-*.map"):
            path.unlink()
        return took

    variants = {
        "plain": lambda: run_once(program, scratch),
        "served": served,
        "flag": lambda: run_once(program, scratch, own_map=True),
    }
    times = interleave(variants, ROUNDS)
    with_daemon = [t + r.daemon for t, r in zip(times["served"], results, strict=True)]
    show(f"{name}: CPU seconds of a start-up", times["plain"])
    show_parts("  probes and daemon", results, times["served"], "<= 2")
    show_mean("  the same, % by the plain ratio", added_percent(with_daemon, times["plain"]))
    show_mean("  its own flag, % by the plain ratio", added_percent(times["flag"], times["plain"]))


@pytest.mark.parametrize("name", PROGRAMS)
def bench_steady_state(name, scratch):
    program, results, works = PROGRAMS[name], [], []
    habits = parts.habits(program.file(), lambda: run_once(program, scratch), scratch)
    parts.prices()

    def work_for(seconds):
        end, before = time.monotonic() + seconds, cpu_seconds(child.pid)
        while time.monotonic() < end:
            program.work(child, scratch)
        return cpu_seconds(child.pid) - before

    with serving() as daemon:
        child = program.start(scratch, False)
        work_for(WARM_UP * 3)
        for _ in range(3):
            with metering(daemon, habits._replace(mappings=0), results):
                works.append(work_for(5))
    show_parts(f"{name}, warm", results, works, "< 0.1")


def bench_fork_and_exec(scratch):
    results, works, runs = [], [], 4000

    def storm():
        script = f"i=0; while [ $((i += 1)) -le {runs} ]; do /bin/true; done"
        return run_once(
            SHORT_PROGRAMS["npm"]._replace(start=lambda *_: Child("sh", "-c", script)), scratch
        )

    parts.prices()
    Minijit()
    with serving() as daemon:
        storm()
        for _ in range(ROUNDS):
            with metering(daemon, Habits(0, 0), results):
                works.append(storm())
    show_parts("a storm of fork and exec", results, works, "<= 1")
