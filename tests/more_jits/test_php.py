"""PHP, against the map and the log of traces that it writes with opcache.jit_debug."""

import bisect
import itertools
import os
import re
import struct
import sys
import time
from collections import Counter
from pathlib import Path

import perf
import php
import pytest
from common import ORDERS, recording, started, whole_share
from php import FPM, PHP
from rig import (
    IS_ARM64,
    WORKLOADS,
    Child,
    Daemon,
    as_entries,
    breakpoints,
    jitsym,
    map_path,
    parse_map,
    symbols,
    wait_for,
)

SERVED = "php"
JITS = ("tracing", "function")
STUBS, EXITS = "JIT$$stubs", "JIT$$between_traces"
ROOT = "__libc_start_main"
DEBUG = php.OWN_MAP | php.LOG_OF_TRACES
EXEC_WHEN_OLD = """import os, sys, time
while time.process_time() < 1.1: pass
os.execv(sys.argv[1], sys.argv[1:])"""
NO_MAPS = "--no-maps"  # PHP's own has the same path


def logged_parents(child):
    """For each trace in the order of compiling, the number of its parent; or "" for a root."""
    line = r"---- TRACE \d+ (?:start \((?:side trace (\d+)/)?|(compiled))"
    found = re.findall(line, child.log.read_text())
    return [parent for (parent, _), (_, compiled) in itertools.pairwise(found) if compiled]


def own_entries(child):
    """In the order of compiling. Stubs and side traces have the names that the manual gives."""
    entries = parse_map(map_path(child.pid).read_text())
    count = sum(name.startswith("TRACE-") for *_, name in entries)
    wait_for(lambda: len(logged_parents(child)) >= count)  # FPM's master writes it later
    parents, roots = iter(logged_parents(child)), {}

    def rename(name):
        if trace := re.match(r"TRACE-(\d+)", name):
            parent = next(parents)
            root = roots[trace[1]] = roots[parent] if parent else name
            return f"{trace[0]} from {root}" if parent else name
        if name.startswith(("ESCAPE-", "jit$$trace_exit_")):
            return EXITS
        return STUBS if name.startswith("JIT$$") else name

    return [(start, size, rename(name)) for start, size, name in entries]


def judge_by(entries):
    """From 8.4 on, the map leaves out the groups of exit stubs that lie between traces."""
    entries = sorted(entries)

    def judge(leaf):
        start, size, name = entries[bisect.bisect(entries, (leaf.address, 1 << 32)) - 1]
        if 0 <= leaf.address - start < size:
            return {name}
        return set() if name.startswith("JIT$") and name not in (STUBS, EXITS) else {EXITS}

    return judge


def veneers_size(pid, start, end):
    """On arm64 a function may be followed by jumps, for its branches that cannot reach a stub."""
    if not IS_ARM64:
        return 0
    with open(f"/proc/{pid}/mem", "rb") as memory:
        words = struct.iter_unpack("<I", os.pread(memory.fileno(), max(end - start, 0), start))
    return 4 * sum(word >> 26 == 0b000101 for (word,) in words)


def assert_same_code(pid, entries):
    """Sizes differ by a function's padding, and in 8.2 by a trace's jump tables."""
    jitsym("sync")
    ours = [entry for entry in as_entries(symbols(pid)) if entry[2] not in (STUBS, EXITS)]
    own = sorted(entry for entry in entries if entry[2] not in (STUBS, EXITS))
    assert [(start, name) for start, _, name in ours] == [(start, name) for start, _, name in own]
    for (start, size, name), (_, right, _) in zip(ours, own, strict=True):
        padding = size - right - veneers_size(pid, start + right, start + size)
        assert size <= right if name.startswith("TRACE-") else 0 <= padding < 16, name
    return len(own)


def assert_all_named(path, child, judge):
    """Of the samples in opcache's memory. PCRE2 has JIT code too, elsewhere."""
    maps = Path(f"/proc/{child.pid}/maps").read_text()
    start, end = (int(n, 16) for n in re.search(r"(\w+)-(\w+) r-xs", maps).groups())
    share = perf.rightly_named_share(path, judge, lambda leaf: start <= leaf.address < end)
    print(f"{share:.2%} of the samples in PHP's JIT code are named")
    assert share >= 0.99


def stacks_of(path):
    """With glibc's debug package, the root has a longer name."""
    stacks = perf.folded(path).items()
    return Counter({tuple(name.removesuffix("_impl") for name in s): n for s, n in stacks})


@pytest.mark.parametrize("version", php.VERSIONS)
@pytest.mark.parametrize("jit", JITS)
@pytest.mark.parametrize("order", ORDERS)
def test_php_parser_has_the_names_of_phps_own_map(order, jit, version, scratch):
    daemon, child = started(
        order,
        lambda: PHP(version, jit, jit_debug=DEBUG),
        lambda child: child.ask("library(2)"),
        NO_MAPS,
    )
    print(assert_same_code(child.pid, own_entries(child)), "pieces of code")
    with recording(scratch / "data", child.pid):
        child.ask("repeat(0.7, fn() => library(1))")
    assert assert_same_code(child.pid, own_entries(child)) >= 200
    assert_all_named(scratch / "data", child, judge_by(own_entries(child)))
    process = daemon.describe(child.pid)
    assert (process["skipped"], process["polled"], process["complete"]) == (0, False, True)
    assert whole_share(stacks_of(scratch / "data"), ROOT) >= 0.98


def test_plain_perf_names_a_loop_by_our_map(daemon, scratch):
    child = PHP()
    with perf.recording(scratch / "data", child.pid):
        child.ask("spin('plain', 0.3)")
    daemon.sync()
    counts = perf.report(scratch / "data")
    assert sum(n for name, n in counts.items() if name.endswith("$plain$1")) >= 0.9 * counts.total()


def test_code_that_a_native_function_calls_back_has_each_of_its_callers(daemon, scratch):
    child = PHP("8.5", "function")
    with recording(scratch / "data", child.pid):
        child.ask("array_map('spin', ['called_back'], [0.3])[0]")
    stacks = Counter({s: n for s, n in stacks_of(scratch / "data").items() if "called_back" in s})
    assert whole_share(stacks, ROOT) == 1
    callers = ("zif_array_map", "zend_call_function", "execute_ex", "called_back")
    assert {stack[-4:] for stack in stacks} == {callers}


@pytest.mark.parametrize("jit", ["function", "1235"])  # the second compiles what is hot
def test_a_script_that_has_changed_leaves_its_old_code_its_name(jit, scratch):
    child = PHP("8.4", jit, jit_debug=DEBUG, revalidate_freq=0)
    script = scratch / "changes.php"
    for name in ("old", "newer"):
        loop = "for ($i = 0; $i < 1000; $i++) {}"
        script.write_text(f"<?php function {name}() {{ {loop} }} {name}();")
        child.ask(f"opcache_invalidate('{script}', true) + include '{script}'")
    Daemon(NO_MAPS)
    assert {"JIT$old", "JIT$newer"} <= {name for *_, name in own_entries(child)}
    assert_same_code(child.pid, own_entries(child))


@pytest.mark.parametrize(("version", "jit"), [("8.2", "tracing"), ("8.4", "function")])
@pytest.mark.parametrize("order", ORDERS)
def test_a_worker_of_fpm_runs_what_another_compiled(order, version, jit, scratch):
    daemon, fpm = started(
        order,
        lambda: FPM(version, jit, {"writer": 0, "reader": 0}, jit_debug=DEBUG),
        lambda fpm: fpm.request("writer", "library(1)"),
        NO_MAPS,
    )
    reader = int(fpm.request("reader", "getmypid()"))
    with recording(scratch / "data", reader):
        fpm.request("writer", "spin('shared', 0.01)")
        compiled = {name for *_, name in own_entries(fpm)}
        fpm.request("reader", "spin('shared', 0.3)")
    ((hottest, _),) = Counter(leaf.name for leaf in perf.jit_leaves(scratch / "data")).most_common(
        1
    )
    assert hottest in compiled
    assert_all_named(scratch / "data", fpm, judge_by(own_entries(fpm)))
    for pid in (fpm.pid, reader):
        assert assert_same_code(pid, own_entries(fpm)) >= 100
        assert daemon.describe(pid)["complete"]


@pytest.mark.parametrize(("version", "jit"), [("8.4", "tracing"), ("8.2", "function")])
@pytest.mark.parametrize("probed", [False, True])
def test_what_a_worker_compiled_keeps_its_name_when_that_has_ended(probed, version, jit, scratch):
    daemon = Daemon(NO_MAPS)
    fpm = FPM(version, jit, {"brief": 1 + probed, "lasting": 0}, jit_debug=DEBUG)
    lasting = int(fpm.request("lasting", "getmypid()"))
    for number in range(4):
        if probed:
            worker = int(fpm.request("brief", "getmypid()"))
            daemon.sync()
            assert daemon.describe(worker)["complete"]
            assert breakpoints(worker, php.jit_file(version))
        with daemon.paused():
            worker = fpm.request("brief", f"spin('brief{number}', 0.001)")
            wait_for(lambda worker=worker: not Path(f"/proc/{worker}").exists())
        assert_same_code(lasting, own_entries(fpm))
    with recording(scratch / "data", lasting):
        fpm.request("lasting", "spin('brief0', 0.15) + spin('brief3', 0.15)")
    assert_all_named(scratch / "data", fpm, judge_by(own_entries(fpm)))


@pytest.mark.parametrize(("version", "jit"), [("8.4", "tracing"), ("8.2", "function")])
@pytest.mark.parametrize("order", ORDERS)
def test_code_that_reuses_addresses_after_each_reset_has_its_own_name(order, version, jit, scratch):
    _, fpm = started(
        order,
        lambda: FPM(version, jit, {"resets": 0, "runs": 0}, jit_debug=DEBUG),
        lambda fpm: fpm.request("runs", "spin('first', 0.01)"),
        NO_MAPS,
    )
    runner, rounds = int(fpm.request("runs", "getmypid()")), []
    stubs = [entry for entry in own_entries(fpm) if entry[2] == STUBS]
    with recording(scratch / "data", runner):
        for number in range(4):
            assert fpm.request("resets", "opcache_reset()") == "1"
            earlier = len(own_entries(fpm))
            fpm.request("resets", f"spin('round{number}', 0.01)")  # it restarts as this begins
            fpm.request("runs", f"spin('round{number}', 0.1)")
            rounds.append((stubs + own_entries(fpm)[earlier:], time.monotonic()))
    loops = [next(a for a, _, name in entries if "$round" in name) for entries, _ in rounds]
    assert len(set(loops)) < len(loops)

    def judge(leaf):
        return judge_by(next(entries for entries, end in rounds if leaf.time < end))(leaf)

    assert_all_named(scratch / "data", fpm, judge)
    assert_same_code(runner, rounds[-1][0])


def has_moved_its_code(child):
    return re.search(
        r"r-xp 0+ 00:00 0 +(\[anon.*)?$", Path(f"/proc/{child.pid}/maps").read_text(), re.M
    )


@pytest.mark.parametrize("version", ["8.4", "8.5"])
def test_a_php_that_moves_its_code_to_huge_pages_is_named_and_unharmed(version, scratch):
    daemon = Daemon(NO_MAPS)
    child = PHP(version, jit_debug=DEBUG, huge_code_pages=1)
    assert has_moved_its_code(child)
    for _ in range(2):
        daemon.sync()
        child.ask("library(1)")
    assert assert_same_code(child.pid, own_entries(child)) >= 100
    assert daemon.describe(child.pid)["polled"] == (version == "8.5")
    child.ask("spin('moved', 0.01)")
    daemon.sync()
    with recording(scratch / "data", child.pid):
        child.ask("spin('moved', 0.2)")
    assert_all_named(scratch / "data", child, judge_by(own_entries(child)))
    whole_share(stacks_of(scratch / "data"), ROOT)
    daemon.stop()
    child.ask("library(3)")
    assert child.finish() == 0


def test_a_php_that_starts_in_an_old_process_gets_no_breakpoint_to_move(daemon, scratch):
    """So it is when FPM reloads. PHP waits for its settings here, with its code still in place."""
    os.mkfifo(scratch / "php.ini")
    program, _, *options = php.command("8.5", "bin/php", "tracing", {"huge_code_pages": 1})
    words = (program, "-c", scratch / "php.ini", *options, WORKLOADS / "driver.php")
    child = Child(sys.executable, "-c", EXEC_WHEN_OLD, *words)
    with (scratch / "php.ini").open("w"):
        daemon.sync()
    assert child.read() == "ready"
    assert has_moved_its_code(child)
    child.ask("library(1)")
    assert child.finish() == 0


@pytest.mark.parametrize("version", ["8.2", "8.5"])
def test_a_php_with_its_jit_off_sends_no_event_and_is_no_failure(version, daemon):
    child = PHP(version, "disable", jit_buffer_size=0)
    daemon.sync()
    child.ask("library(1)")
    daemon.sync()
    process = daemon.describe(child.pid)
    assert (process["events"], process["polled"], process["complete"]) == (0, False, True)
    assert "its JIT is off" in daemon.runtime_of(child.pid)["note"]
    assert not map_path(child.pid).exists()
    assert "FAIL" not in jitsym("doctor", child.pid).stdout


@pytest.mark.parametrize("build", ["API420210902,NTS", "API420260924,NTS", "API420240924,TS"])
def test_another_version_and_a_thread_safe_build_are_refused(build, scratch):
    content, known = php.jit_file("8.4").read_bytes(), b"API420240924,NTS"
    assert content.count(known) == 1
    (scratch / "opcache.so").write_bytes(content.replace(known, build.encode().ljust(16, b"\0")))
    result = jitsym("doctor", scratch / "opcache.so", check=False)
    assert result.returncode == 1
    assert f"this PHP ({build}) is not supported; supported: 8.2 to 8.5" in result.stdout
