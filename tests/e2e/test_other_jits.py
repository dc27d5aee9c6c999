"""Wasmtime, oneDNN, and the users of GDB's JIT interface."""

import perf
import pytest
import zoo
from rig import (
    Daemon,
    as_entries,
    jitsym,
    map_path,
    parse_map,
    run,
    symbols,
    wait_for,
)

ORDERS = ("daemon first", "runtime first")


def started(order, start):
    """A daemon and what `start` returns, begun in that order."""
    daemon = Daemon() if order == "daemon first" else None
    child = start()
    daemon = daemon or Daemon()
    daemon.sync()
    return daemon, child


def record_answer(child, command, path):
    with perf.recording(path, child.pid, *perf.SAMPLING, "-k", "mono"):
        answer = child.ask(command)
    jitsym("sync")
    return answer.split()


def assert_reads_three_to_one(path, judge):
    assert perf.rightly_named_share(path, judge) >= 0.99
    perf.assert_three_to_one(perf.report(path), "^heavy$", "^light$")


@pytest.mark.parametrize(("strategy", "runtime"), [("none", "wasmtime"), ("vtune", "itt")])
def test_a_wasmtime_module_reads_three_to_one(strategy, runtime, daemon, scratch):
    child = zoo.wasmtime(strategy)
    daemon.sync()
    child.ask("compile heavy light")
    _, heavy_ended, _ = record_answer(child, "run heavy light", scratch / "data")

    def running(leaf):
        index, name = (0, "heavy") if leaf.time < float(heavy_ended) else (1, "light")
        return {name, f"wasm[0]::array_to_wasm_trampoline[{index}]"}

    assert_reads_three_to_one(scratch / "data", running)
    assert {symbol["runtime"] for symbol in symbols(child.pid)} == {runtime}


@pytest.mark.parametrize("order", ORDERS)
def test_wasmtimes_names_and_sizes_equal_those_of_its_own_map(order):
    command = "compile " + " ".join(f"func{n}" for n in range(1500))

    def start():
        child = zoo.wasmtime("none")
        jitsym("sync", check=False)
        child.ask(command)
        return child

    oracle = zoo.wasmtime("perfmap")
    oracle.ask(command)
    oracle.finish()
    own = sorted((name, size) for _, size, name in parse_map(map_path(oracle.pid).read_text()))
    daemon, child = started(order, start)
    assert len(own) >= 3000
    assert sorted((name, size) for _, size, name in daemon.map_of(child.pid)) == own


def test_doctor_says_what_to_turn_on_for_a_stripped_wasmtime(scratch):
    (library,) = zoo.wasmtime_package().glob("**/*.so")
    run("strip", "-o", scratch / "stripped.so", library)
    result = jitsym("doctor", scratch / "stripped.so", check=False)
    assert result.returncode == 1
    assert "--profile=vtune" in result.stdout


@pytest.mark.parametrize("build", ["conda-forge", "Debian, stripped"])
def test_onednns_kernels_equal_its_own_map(build, daemon):
    def multiply(**settings):
        child = zoo.onednn(build, **settings)
        daemon.sync()
        child.ask("")
        daemon.sync()
        assert daemon.describe(child.pid)["skipped"] == 0
        return child.pid

    pid = multiply(ONEDNN_JIT_PROFILE="2")
    own = sorted(parse_map(map_path(pid).read_text()))
    assert daemon.describe(pid)["map"]["state"] == "yielded"
    assert len(own) >= 4
    assert as_entries(symbols(pid)) == own
    assert sorted(e[1:] for e in daemon.map_of(multiply())) == sorted(e[1:] for e in own)


@pytest.mark.parametrize("kind", ["orc", "mcjit"])
@pytest.mark.parametrize("order", ORDERS)
def test_lli_reads_three_to_one(order, kind, scratch):
    _, child = started(order, lambda: zoo.lli(kind))
    pairs = (word.split("=") for word in record_answer(child, "", scratch / "data"))
    starts = sorted((int(start, 16), name) for name, start in pairs)
    assert_reads_three_to_one(
        scratch / "data", lambda leaf: [name for a, name in starts if a <= leaf.address][-1:]
    )


@pytest.mark.parametrize("version", [25, 27])
@pytest.mark.parametrize("order", ORDERS)
def test_erlangs_functions_equal_its_own_map(order, version):
    daemon, child = started(order, lambda: zoo.erlang(version, "+JPperf", "map"))
    child.ask("digraph")

    def both_while_no_module_loads():
        text = map_path(child.pid).read_text()
        daemon.sync()
        ours = set(as_entries(symbols(child.pid)))
        return text == map_path(child.pid).read_text() and (text, ours)

    text, ours = wait_for(both_while_no_module_loads)
    own = {entry for entry in parse_map(text[: text.rfind("\n")]) if entry[1]}
    assert len(own) > 5000
    assert own == ours
    assert any(name == "$digraph:new/1" for *_, name in ours)
