"""Which process, thread, container, time and event: against stock perf's reading of the same."""

import gzip
import itertools
import json
import os
import re
import time
from datetime import UTC, datetime

import dotnet
import java
import perf
import pytest
from reporting import described, perf_counts, samples_by, spin, table
from rig import WORKLOADS, Child, jitsym, new_cgroup, one_line, run

SERVED = "itt,hotspot,coreclr"
FIRST, SECOND = "checkout-worker-payments-1", "checkout-worker-päyments-𝄞"
DOCKER, PODMAN = "0123456789abcdef" * 4, "fedcba9876543210" * 4


def spend_in_two_threads(child, recording):
    with recording:
        assert child.ask(f"300 {FIRST}") == child.ask(f"100 {SECOND}") == "done"
        # The sampler asks a thread for its name some time after the sample.
        assert child.ask("60 short") == "done"


def assert_whole_names(path):
    rows = described(path)["threads"]
    theirs = perf_counts(path, "tid")
    assert {str(tid): n for tid, n in samples_by(rows, "tid").items()} == theirs
    by_name = samples_by(rows)
    assert by_name[FIRST] > 1.5 * by_name[SECOND] > 100, by_name
    assert perf_counts(path, "comm")[FIRST[:15]] > by_name[FIRST]
    return by_name


@pytest.mark.parametrize(
    ("version", "flags"),
    [
        *((version, ()) for version in java.VERSIONS),
        (21, ("-XX:-UseCompressedOops", "-XX:+UseParallelGC")),
        (25, ("-XX:+UseCompactObjectHeaders", "-Xmx20g")),
    ],
)
def test_javas_threads_keep_their_whole_names_after_it_has_gone(version, flags, daemon, scratch):
    jvm = java.start(version, *flags, "Named")
    path = scratch / "out"
    spend_in_two_threads(jvm, perf.jitsym_recording("-o", path, *perf.SAMPLING, "-p", jvm.pid))
    jvm.kill()
    assert_whole_names(path)
    assert table(jitsym("report", path).stdout, "Threads")[:2] == [FIRST, SECOND]


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_dotnets_threads_have_their_whole_names(version, daemon, scratch):
    program = dotnet.build("Named", WORKLOADS / "Named.cs")
    child = Child(dotnet.root(version) / "dotnet", program, env=dotnet.variables())
    assert child.read() == "ready"
    path = scratch / "out"
    spend_in_two_threads(child, perf.jitsym_recording("-o", path, *perf.SAMPLING, "-p", child.pid))
    assert_whole_names(path)


def test_threads_are_chosen_by_name_pattern_part_or_id_also_in_perfs_recording(daemon, scratch):
    inside = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
    jvm = Child(*inside, java.tool(21, "java"), "-cp", java.classes(), "Named")
    assert jvm.read() == "ready"
    pid = int(run("pgrep", "-P", jvm.pid).stdout)
    daemon.sync()
    spend_in_two_threads(jvm, perf.recording(scratch / "raw", pid))
    jitsym("inject", scratch / "raw", "-o", scratch / "out")
    assert "short" in assert_whole_names(scratch / "raw")
    jvm.kill()
    by_name = assert_whole_names(scratch / "out")

    def chosen(name, file="out"):
        return samples_by(described(scratch / file, "--thread", name)["threads"])

    (tid,) = (r["tid"] for r in described(scratch / "out")["threads"] if r["name"] == FIRST)
    assert chosen(tid) == {FIRST: by_name[FIRST]}
    for name in (FIRST, FIRST.upper(), "*payments-?", "payments"):
        assert chosen(name).keys() == {FIRST}
    for name in ("checkout*", FIRST[:15]):
        assert chosen(name).keys() == {FIRST, SECOND}
    # The process has gone, and perf's own recording has only the kernel's names.
    assert chosen(FIRST, "raw").keys() == {FIRST[:15]}
    assert "only the start" in jitsym("report", scratch / "raw", "--thread", FIRST).stderr
    message = one_line(jitsym("report", scratch / "out", "--thread", "nobody", check=False))
    assert message.index(FIRST) < message.index(SECOND) < message.index("short")


def test_processes_and_containers_have_tables_and_narrow_every_output(daemon, scratch):
    path = scratch / "out"
    jits = {name: daemon.minijit() for name in ("in_docker", "in_podman", "outside")}
    pids = ",".join(str(jit.pid) for jit in jits.values())
    with new_cgroup() as group:
        for name, folder in (("in_docker", f"docker-{DOCKER}.scope"), ("in_podman", PODMAN)):
            (group / folder).mkdir()
            (group / folder / "cgroup.procs").write_text(str(jits[name].pid))
        with perf.jitsym_recording("-o", path, *perf.SAMPLING, "-p", pids):
            for (name, jit), microseconds in zip(
                jits.items(), (400000, 200000, 50000), strict=True
            ):
                spin(jit, name, microseconds)
    theirs = {int(pid): n for pid, n in perf_counts(path, "pid").items()}
    whole = described(path)
    assert samples_by(whole["processes"], "pid") == theirs
    assert sum(row["share"] for row in whole["processes"]) == pytest.approx(1, abs=1e-4)
    ids = [DOCKER[:12], PODMAN[:12], None]
    assert [(row["container"], row["samples"]) for row in whole["containers"]] == [
        (short, theirs[jit.pid]) for short, jit in zip(ids, jits.values(), strict=True)
    ]
    text = jitsym("report", path).stdout
    assert f"  {DOCKER[:12]}\n" in text
    assert table(text, "Processes")[0] == f"minijit  (in {DOCKER[:12]})"
    assert "unknown" not in run(perf.PERF, "report", "-i", path, "--stdio").stderr

    pid = jits["in_podman"].pid
    for option in (("--pid", pid), ("--pid", f" {pid}, 9\n"), ("--container", PODMAN.upper())):
        assert described(path, *option)["samples"] == theirs[pid]
        for output in ((), ("--folded",), ("--flamegraph", "-"), ("--pprof", "-")):
            shown = jitsym("report", path, *option, *output, text=False).stdout
            shown = gzip.decompress(shown) if "--pprof" in output else shown
            assert re.findall(rb"in_docker|outside|Processes", shown) == []
            assert b"in_podman" in shown
    assert f"{pid} (minijit)" in one_line(jitsym("report", path, "--pid", 9, check=False))
    refusal = one_line(jitsym("report", path, "--container", "abc", check=False))
    assert refusal.endswith(f"{DOCKER[:12]}, {PODMAN[:12]}, [none]")
    both = jitsym("report", path, "--container", DOCKER, "--pid", pid, check=False)
    assert one_line(both).endswith(f"options there are {jits['in_docker'].pid} (minijit)")


def test_a_stretch_of_time_is_given_in_any_form(daemon, scratch):
    jit, path = daemon.minijit(), scratch / "out"
    with perf.jitsym_recording("-o", path, *perf.SAMPLING, "-p", jit.pid):
        spin(jit, "early", 300000)
        date, stamp = time.time(), time.monotonic()
        spin(jit, "late", 300000)
    stamps = [float(text[:-1]) for text in perf_counts(path, "time", "--ns").elements()]
    first, last = min(stamps), max(stamps)
    iso = datetime.fromtimestamp(date, UTC).isoformat().replace("+00:00", "Z")
    zone = {"env": os.environ | {"TZ": "XXX-5:30"}}
    local = datetime.fromtimestamp(date + 19800, UTC).strftime("%T.%f")

    def functions(window):
        found = jitsym("report", path, "--json", "--time", window, **zone).stdout
        return samples_by(json.loads(found)["functions"]).keys() & {"early", "late"}

    for middle in (
        f"{stamp:.6f}",
        f"perf:{stamp:.6f}",
        f"{stamp - first:.6f}",
        f"{1000 * (stamp - first):.3f} ms",
        f"-{last - stamp:.6f}s",
        f"{100 * (stamp - first) / (last - first):.3f}%",
        f"@{date:.6f}",
        iso,
        local,
    ):
        assert (functions(f",{middle}"), functions(f"{middle}, ")) == ({"early"}, {"late"}), middle
    window = f"{first + 0.1:.6f},{first + 0.4:.6f}"
    theirs = perf_counts(path, "pid", "--time", window).total()
    assert described(path, "--time", window)["samples"] == theirs < len(stamps)
    assert f"it has {last - first:.3f} s from" in one_line(
        jitsym("report", path, "--time", "1m,2m", check=False)
    )
    for window, says in (("5", "FROM,TO"), ("0,5,1,5", "one comma"), ("2s,1s", "does not end")):
        assert says in one_line(jitsym("report", "/absent", "--time", window, check=False), 2)


@pytest.mark.parametrize("form", ["file", "pipe"])
def test_events_of_one_kind_count_together_and_another_is_chosen_by_name(form, daemon, scratch):
    """Two clocks stand in for the cycles of a hybrid CPU's two kinds of core."""
    jit, path = daemon.minijit(), scratch / "in"
    names = ("core_ticks", "atom_ticks")
    events = [
        f"cpu-clock/name={n},period={p}/" for n, p in zip(names, (10**6, 3 * 10**6), strict=True)
    ]
    options = [word for event in (*events, "page-faults/period=1/") for word in ("-e", event)]
    with perf.recording(path, jit.pid, *options):
        spin(jit, "hot", 200000)
        jit.flood(2000, offset=4096)
    theirs = perf_counts(path, "event")
    if form == "pipe":
        path = scratch / "piped"
        path.write_bytes(
            run(perf.PERF, "inject", "-i", scratch / "in", "-o", "-", text=False).stdout
        )
    assert described(path)["samples"] == theirs[f"{names[0]}:"] + theirs[f"{names[1]}:"]
    assert described(path, "--event", names[1])["samples"] == theirs[f"{names[1]}:"] > 20
    faults = described(path, "--event", "Page-Faults")
    assert (faults["event"], faults["samples"]) == ("page-faults", theirs["page-faults/period=1/:"])
    assert "among the others: page-faults" in jitsym("report", path).stderr
    assert names[1] in one_line(jitsym("report", path, "--event", "cycles", check=False))


def test_one_function_has_its_callers_callees_and_lines(scratch):
    path = scratch / "out"
    command = (java.tool(25, "java"), "-XX:-Inline", "-cp", java.classes(), "Ratio")
    perf.jitsym_record(path, "--", *command, input="600\n")
    stacks = perf.source_stacks(path)
    name = "void Ratio.main(java.lang.String[])"

    def under_main(callee):
        pairs = (itertools.pairwise(stack) for stack in stacks)
        return sum(any((a.name, b.name) == (callee, name) for a, b in each) for each in pairs)

    (main,) = described(path, "--function", "ratio.main")["focus"]
    callees = samples_by(main["callees"])
    for callee in ("void Ratio.heavy(long)", "void Ratio.light(long)"):
        assert callees[callee] == under_main(callee) > 100
    source = (WORKLOADS / "Ratio.java").read_text().splitlines()
    assert source[int(main["lines"][0]["name"].split(":")[1]) - 1].strip() == "heavy(3 * turn);"
    text = jitsym("report", path, "--function", "heavy").stdout
    assert (table(text, "Function"), table(text, "Callers")) == (["void Ratio.heavy(long)"], [name])
    missing = jitsym("report", path, "--function", "no such function", check=False)
    assert (missing.returncode, "Ratio.heavy" in missing.stderr) == (1, True)
