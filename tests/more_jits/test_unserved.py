"""What the user is told of a JIT that jitsymd cannot name, and the names that it writes itself."""

import json
import os
import shutil
from pathlib import Path

import conda
import julia
import perf
import pytest
import top
from rig import ALICE, BOB, PRIVATE, Child, Daemon, Minijit, jitsym, map_path, wait_for

SERVED = "v8,gdb,itt,orc"
LOOP = """function spin(x) { for (let i = 0; i < 1e6; i++) x = Math.imul(x, 31) + i | 0; return x }
for (let i = 0; i < 200; i++) spin(i);
// V8 holds its jitdump back until there are megabytes of it.
for (let i = 0; i < 4000; i++) new RegExp(`^(a|b)+${i}c`).test('c'.repeat(1200));
console.log('ready');
for (let x = 0;;) x = spin(x)"""
FLAG = "--v8-flags=--perf-basic-prof"
# Without that, the outer loop may be compiled with spin() inside it.
NO_OSR = ",--no-use-osr"


def deno(*flags, **options):
    program = conda.environment("deno-2", "deno=2") / "bin/deno"
    child = Child(program, "eval", *flags, LOOP, **options)
    assert child.read() == "ready"
    return child


def record(pid, scratch):
    return perf.jitsym_record(scratch / "out", "-p", pid, "--", "sleep", 1, check=False)


def unnamed(daemon, **options):
    return {process["pid"]: process for process in daemon.status(**options)["unnamed"]}


@pytest.mark.parametrize("first", ["daemon", "process"])
def test_each_command_tells_of_deno_and_its_flag(first, scratch):
    daemon = first == "daemon" and Daemon()
    child = deno()
    daemon = daemon or Daemon()
    assert FLAG in wait_for(lambda: unnamed(daemon).get(child.pid))["advice"]
    assert unnamed(daemon, uid=ALICE) == {}
    (line,) = (line for line in jitsym("status").stdout.splitlines() if FLAG in line)
    assert line.split()[:2] == [str(child.pid), "deno"]
    doctor = jitsym("doctor", child.pid, check=False)
    recorded = record(child.pid, scratch)
    assert (doctor.returncode, recorded.returncode) == (1, 1)
    assert FLAG in doctor.stdout
    for result in (recorded, jitsym("top", "-p", child.pid, "--once")):
        (line,) = (line for line in result.stderr.splitlines() if FLAG in line)
        assert f"pid {child.pid} (deno) has JIT code with no names" in line
    child.kill()
    assert child.pid not in unnamed(daemon)


def test_a_jit_that_nobody_knows_is_listed_and_a_served_one_is_not(daemon):
    bare, served = Minijit(PRIVATE / "minijit-bare"), daemon.minijit()
    daemon.sync()
    assert {pid: p["advice"] for pid, p in unnamed(daemon).items() if pid >= bare.pid} == {
        bare.pid: None
    }
    assert daemon.describe(served.pid)
    assert f"see jitsym doctor {bare.pid}" in jitsym("status").stdout


@pytest.mark.parametrize(
    ("flag", "source"), [(FLAG, "perf-map"), ("--v8-flags=--perf-prof", "jitdump")]
)
def test_record_and_top_use_what_a_process_writes_itself(flag, source, daemon, scratch):
    child = deno(flag + NO_OSR, cwd=scratch)
    hottest = top.rows_of(jitsym("top", "-p", child.pid, "--once").stdout)[0]
    assert (hottest.runtime, "spin" in hottest.function) == (source, True)
    recorded = record(child.pid, scratch)
    assert recorded.returncode == 0, recorded.stderr
    assert "no names" not in recorded.stderr
    child.kill()
    map_path(child.pid).unlink(missing_ok=True)
    names = perf.report(scratch / "out")
    assert sum(n for name, n in names.items() if "spin" in name) > 0.95 * names.total()


def test_a_command_that_has_ended_keeps_the_names_of_its_own_map(scratch):
    program = conda.environment("deno-2", "deno=2") / "bin/deno"
    script = LOOP.replace("let x = 0;;", "let x = 0, end = Date.now() + 2000; Date.now() < end;")
    perf.jitsym_record(scratch / "out", "--", program, "eval", FLAG + NO_OSR, script, cwd=scratch)
    report = json.loads(jitsym("report", "-i", scratch / "out", "--json").stdout)
    assert "spin" in report["functions"][0]["name"]


@pytest.mark.parametrize("fault", [None, "overlap", "older", "stranger"])
def test_a_map_in_doubt_gives_no_name(fault, daemon, scratch):
    child = deno()
    maps = [line.split() for line in Path(f"/proc/{child.pid}/maps").read_text().splitlines()]
    ranges = [[int(n, 16) for n in f[0].split("-")] for f in maps if "x" in f[1] and len(f) == 5]
    names = ["first", "second"][: 1 + (fault == "overlap")]
    map_path(child.pid).write_text(
        "".join(f"{start:x} {end - start:x} {name}\n" for start, end in ranges for name in names)
    )
    if fault == "older":
        os.utime(map_path(child.pid), (0, 0))
    if fault == "stranger":
        os.chown(map_path(child.pid), BOB, BOB)
    hottest = top.rows_of(jitsym("top", "-p", child.pid, "--once").stdout)[0]
    assert hottest.function == ("[unnamed JIT code]" if fault else "first")


def test_a_library_that_has_made_no_code_is_not_blamed(scratch):
    child = Child(shutil.copy("/bin/cat", scratch / "deno"))
    assert child.ask("started") == "started"
    assert FLAG not in jitsym("doctor", child.pid, check=False).stdout


def test_doctor_does_not_call_no_symbols_ok(daemon):
    daemon.minijit()  # so that the next has probes from its start
    child = daemon.minijit()
    assert f"note  jitsymd has 0 symbols of pid {child.pid}" in jitsym("doctor", child.pid).stdout
    child.load(0, 16, "one")
    assert f"ok    jitsymd has 1 symbols of pid {child.pid}" in jitsym("doctor", child.pid).stdout


def test_julia_is_not_warned_of_the_api_that_it_only_links_in():
    process = julia.Julia()
    daemon = Daemon()
    described = daemon.describe(process.pid)
    assert "itt" in {runtime["runtime"] for runtime in described["runtimes"]}
    assert described["symbols"]
    assert "itt names are incomplete" not in jitsym("doctor", process.pid).stdout
