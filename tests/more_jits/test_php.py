"""PHP, against the map and the log of traces that it writes with opcache.jit_debug."""

import bisect
import itertools
import re
import time
from collections import Counter
from pathlib import Path

import conda
import perf
import php
import pytest
from common import ORDERS, assert_named, recording, started, whole_share
from php import FPM, PHP
from rig import Daemon, as_entries, breakpoints, jitsym, map_path, parse_map, symbols, wait_for

SERVED = "php"
JITS = ("tracing", "function")
STUBS, EXITS = "JIT$$stubs", "JIT$$between_traces"
DEBUG = php.OWN_MAP | php.LOG_OF_TRACES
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


def assert_same_code(pid, entries):
    """Sizes differ by a function's padding, and in 8.2 by a trace's jump tables."""
    jitsym("sync")
    ours = [entry for entry in as_entries(symbols(pid)) if entry[2] not in (STUBS, EXITS)]
    own = sorted(entry for entry in entries if entry[2] not in (STUBS, EXITS))
    assert [(start, name) for start, _, name in ours] == [(start, name) for start, _, name in own]
    for (_, size, name), (_, right, _) in zip(ours, own, strict=True):
        assert size <= right if name.startswith("TRACE-") else 0 <= size - right < 16, name
    return len(own)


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
    assert assert_same_code(child.pid, own_entries(child)) >= 200
    with recording(scratch / "data", child.pid):
        child.ask("repeat(0.8, fn() => library(1))")
    assert_same_code(child.pid, own_entries(child))
    assert_named(scratch / "data", judge_by(own_entries(child)))
    process = daemon.describe(child.pid)
    assert (process["skipped"], process["polled"], process["complete"]) == (0, False, True)
    stacks = perf.folded(scratch / "data")
    compiled = Counter({s: n for s, n in stacks.items() if "execute_ex" in s[-2:-1]})
    assert whole_share(stacks, "__libc_start_main") >= 0.95
