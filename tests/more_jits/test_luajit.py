"""LuaJIT, against what jit.util says of each trace."""

import itertools
import time
from collections import Counter

import luajit
import perf
import pytest
from common import ORDERS, assert_named, recording, started, whole_share
from luajit import LuaJIT, Nginx
from rig import IS_ARM64, as_entries, jitsym, parse_map, symbols

SERVED = "luajit"
STUBS = "LuaJIT exit stubs"
HOSTS = (*luajit.BUILDS, "nginx")
AREA_SIZE_MAX = 64 * 1024
STUBS_SIDE = 1 if IS_ARM64 else -1  # above each trace, or below all


def start(host, *options):
    if host == "nginx":
        return Nginx()
    child = LuaJIT(host, *options)
    child.ask("keep_account()")
    return child


def own_traces(child):
    """Those since the last flush."""
    return parse_map(child.ask("account()").split("flush")[-1].replace("\t", "\n"))


def judge_by(traces):
    def judge(leaf):
        names = {name for start, size, name in traces if 0 <= leaf.address - start < size}
        among_stubs = any(0 < (leaf.address - s) * STUBS_SIDE < AREA_SIZE_MAX for s, _, _ in traces)
        return names or ({STUBS} if among_stubs else set())

    return judge


def assert_same_traces(child):
    child.ask("jit.off()")  # answering could make more
    jitsym("sync")
    ours, own = as_entries(symbols(child.pid)), own_traces(child)
    assert [entry for entry in ours if entry[2] != STUBS] == sorted(own)
    child.ask("jit.on()")
    return len(own)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("order", ORDERS)
def test_json_and_markdown_have_the_traces_that_jit_util_lists(order, host, scratch):
    def warm(child):
        child.ask("collectgarbage('stop'), library(3)")  # a collected chunk takes its traces along

    daemon, child = started(order, lambda: start(host), warm)
    assert assert_same_traces(child) >= 50
    child.ask("collectgarbage('restart')")
    with recording(scratch / "data", child.pid):
        child.ask("library_for(2.5)")
    assert "flush" not in child.ask("account()")
    assert_named(scratch / "data", judge_by(own_traces(child)))
    assert daemon.describe(child.pid)["skipped"] == 0
    stacks = perf.folded(scratch / "data")
    traced = Counter({s: n for s, n in stacks.items() if any(".lua:" in name for name in s)})
    assert whole_share(traced, "__libc_start_main") >= 0.99
    whole_share(stacks, "__libc_start_main")


@pytest.mark.parametrize("host", ["Debian", "conda-forge's OpenResty", "nginx"])
@pytest.mark.parametrize("order", ORDERS)
def test_traces_that_reuse_numbers_after_each_flush_have_their_own_names(order, host, scratch):
    _, child = started(order, lambda: start(host), lambda child: child.ask("library(1)"))
    rounds = []
    with recording(scratch / "data", child.pid):
        for number in range(8):
            child.ask(f"jit.flush(), spin('round{number}', 2e6)")
            rounds.append((own_traces(child), time.monotonic()))
    assert all(traces[0][2].startswith("TRACE_1::") for traces, _ in rounds)

    def judge(leaf):
        return judge_by(next(traces for traces, end in rounds if leaf.time < end))(leaf)

    assert_named(scratch / "data", judge)
    child.ask("jit.off(), jit.flush()")
    jitsym("sync")
    assert symbols(child.pid) == []


@pytest.mark.parametrize("host", ["Debian", "conda-forge", "nginx"])
def test_a_trace_that_spills_has_the_caller_of_the_interpreter(host, daemon, scratch):
    child = Nginx() if host == "nginx" else LuaJIT(host)
    with recording(scratch / "data", child.pid):
        child.ask("spin('spills', 2e7)")
    stacks = perf.folded(scratch / "data")
    traced = Counter({s: n for s, n in stacks.items() if any("spills:" in name for name in s)})
    assert whole_share(traced, "__libc_start_main") == 1
    callers = {a for s in traced for a, b in itertools.pairwise(s) if "spills:" in b}
    assert callers == {"ngx_http_lua_run_thread" if host == "nginx" else "lua_pcall"}


def test_traces_in_many_small_areas_are_all_named(daemon):
    child = start("conda-forge", "-Osizemcode=8")
    daemon.sync()
    child.ask("library(3)")
    assert assert_same_traces(child) >= 50
    assert [name for *_, name in as_entries(symbols(child.pid))].count(STUBS) >= 5


def test_a_luajit_with_another_interpreter_is_refused(scratch):
    """Without LJ_GC64, a trace has its code at another offset."""
    program = luajit.program("Debian").read_bytes()
    known = bytes.fromhex("488b04c1488b4058")
    assert program.count(known) == 1
    (scratch / "luajit").write_bytes(program.replace(known, known[:-1] + b"\x40"))
    result = jitsym("doctor", scratch / "luajit", check=False)
    assert result.returncode == 1
    assert "supported: 2.1 with its JIT compiler, LJ_GC64" in result.stdout
