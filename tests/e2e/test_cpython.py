import hashlib
import re
import struct
from pathlib import Path

import cpython
import pytest
from cpython import VERSIONS, Python
from rig import STATE, Daemon, as_entries, jitsym, map_path, read_map, run, symbols

BUILDS = [
    *((version, form) for version in VERSIONS for form in ("static", "stripped")),
    ("3.13", "shared"),
    ("3.14", "shared"),
]
LOOPS = {"branchy", "Größe.zähle", "数える", "𠮷"}
SOURCE = (cpython.DRIVER.parent / "loops.py").read_text().splitlines()


def traces(pid):
    jitsym("sync")
    return {s["executor"]: s for s in symbols(pid) if s["kind"] == "trace"}


def function_of(symbol):
    return symbol["name"].split(":")[2]


def functions(pid):
    return {function_of(symbol) for symbol in traces(pid).values()}


def start_afresh(daemon):
    """Another daemon, which has only its rundown to go by."""
    daemon.stop()
    run("find", STATE, "-mindepth", 1, "-delete")
    Daemon()


def code_of(pid, symbol):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(int(symbol["start"], 16))
        return memory.read(symbol["size"])


def line_at(executor, offset):
    return next(line for start, end, line in executor["lines"] if start <= offset < end)


def span_at(spans, address):
    return next(s for s in spans if 0 <= int(address, 16) - int(s["start"], 16) < s["size"])


def check_trace(pid, table, theirs, stripped):
    """Returns how many side exits hang from it."""
    ours = table[theirs["executor"]]
    code = code_of(pid, ours)
    assert hashlib.sha256(code).hexdigest() == theirs["digest"]
    assert ours["uops"] == ([] if stripped else [name for name, _, _ in theirs["uops"]])
    assert ("parts" in ours) != stripped
    for part in ours.get("parts", []):
        name, _, operand = theirs["uops"][part["index"]]
        assert part["name"] == name
        # From 3.14 this operand is an immediate, so it shows where the micro-op really is.
        if name == "_SET_IP" and b"\x48\xb8" + struct.pack("Q", operand) in code:
            assert struct.pack("Q", operand) in code_of(pid, part)
    if not stripped:
        exits = [
            i for i, name in enumerate(ours["uops"]) if name in ("_EXIT_TRACE", "_DYNAMIC_EXIT")
        ]
        assert [way["uop"] for way in ours["exits"] if "uop" in way] == exits
        for guard in ours["guards"]:
            assert theirs["uops"][guard["uop"]][1] & 0xFFFF == guard["to"]
            assert guard["exit"] == (exits.index(guard["to"]) if guard["to"] in exits else None)
    sides = 0
    for child in theirs["children"]:
        parent = table.get(child, {}).get("parent")
        if parent and parent["start"] == ours["start"]:
            sides += 1
            assert f", exit {parent['exit']} of #{ours['id']}]" in table[child]["name"]
            assert table[child]["offset"] in (None, ours["exits"][parent["exit"]]["target"])
            if len(theirs["children"]) == len(ours["exits"]):
                assert theirs["children"][parent["exit"]] == child
    for side in theirs["sides"]:
        if side["valid"]:
            sides += check_trace(pid, table, side, stripped)
    return sides


def check_table(python, stripped=False, pid=None):
    """Against the runtime's own account."""
    pid = pid or python.pid
    executors, table = python.do("executors()"), traces(pid)
    assert {executor["function"] for executor in executors} >= LOOPS
    sides = 0
    assert [(e["function"], e["offset"]) for e in executors if e["executor"] not in table] == []
    for theirs in executors:
        ours, line = table[theirs["executor"]], line_at(theirs, theirs["offset"])
        assert (ours["code"], ours["offset"]) == (theirs["code"], theirs["offset"])
        assert (ours["file"], ours["line"]) == (theirs["file"], line)
        assert ours["name"].startswith(
            f"py::{theirs['function']}:{theirs['file']}:{line} [#{ours['id']}"
        )
        sides += check_trace(pid, table, theirs, stripped)
    assert sides >= 1
    return table


@pytest.mark.parametrize(("version", "form"), BUILDS)
def test_executors_agree_with_the_runtime_live_and_by_rundown(version, form, daemon):
    stripped = form == "stripped"
    python = Python(version, form)
    daemon.sync()
    python.do("library(), warm()")
    live = check_table(python, stripped)
    assert set(as_entries(live.values())) <= set(read_map(python.pid))
    described = daemon.describe(python.pid)
    (use,) = described["runtimes"]
    assert (use["supported"], use["note"], described["skipped"]) == (True, None, 0)
    assert use["version"].startswith(version)
    assert ("stripped" in (use["advice"] or "")) == stripped

    if not stripped:
        branchy = [s for s in live.values() if s["name"].startswith("py::branchy:")]
        assert any(symbol["guards"] for symbol in branchy)
        sources = {
            (part["name"], SOURCE[span_at(s["lines"], part["start"])["line"] - 1].strip())
            for s in branchy
            for part in s["parts"]
            if re.match("_BINARY_OP_(MULTIPLY|SUBTRACT)_INT|_ITER_NEXT", part["name"])
        }
        assert {(name.split("_")[3], line) for name, line in sources} == {
            ("MULTIPLY", "return x * 3"),
            ("SUBTRACT", "total -= 2"),
            ("RANGE", "for i in range(n):"),
        }

    start_afresh(daemon)
    found = check_table(python, stripped)
    placed = [s for s in found.values() if function_of(s) in LOOPS and s["offset"] is not None]
    assert {function_of(symbol) for symbol in placed} == LOOPS
    for symbol in placed:
        told = live[symbol["executor"]]
        # In 3.13 several exits can lead to one trace, and nothing tells which came first.
        end = ", exit" if version == "3.13" else "]"
        assert symbol["name"].split(end)[0] == told["name"].split(end)[0]
        assert symbol.get("lines") == told.get("lines")


@pytest.mark.parametrize("version", VERSIONS)
def test_forked_workers_subinterpreters_and_invalidation(version, daemon):
    python = Python(version)
    daemon.sync()
    python.do("warm()")
    worker = python.do("fork()")
    check_table(python, pid=worker)
    python.do("spinner('in_worker')(1)")
    assert "in_worker" in functions(worker) - functions(python.pid)
    python.do("")

    assert python.do("subinterpreter('isolated')") is None
    has_jit = version == "3.13"  # in the subinterpreter
    assert ("isolated" in functions(python.pid)) == has_jit
    start_afresh(daemon)
    assert ("isolated" in functions(python.pid)) == has_jit
    assert functions(python.pid) >= LOOPS

    # The runtime leaks some executors, and 3.14 unmaps the others a hundred at a time.
    before = traces(python.pid)
    python.do("invalidate(), gc.collect()")
    after = traces(python.pid)
    assert [s["name"] for s in after.values() if not is_executable(python.pid, s)] == []
    assert any(s["name"].startswith("py::branchy:") for a, s in before.items() if a not in after)
    assert ("isolated" in functions(python.pid)) == has_jit


def is_executable(pid, symbol):
    ranges = re.findall(r"^(\w+)-(\w+) r-x", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    return any(int(start, 16) <= int(symbol["start"], 16) < int(end, 16) for start, end in ranges)


def trapped(pid):
    """The kernel maps [uprobes] into a process when it first steps over a probe there."""
    return "[uprobes]" in Path(f"/proc/{pid}/maps").read_text()


@pytest.mark.parametrize("version", VERSIONS)
def test_with_the_jit_off_no_probe_is_hit_and_status_says_so(version, daemon):
    off, on = Python(version, jit=0), Python(version)
    daemon.sync()
    off.do("warm()")
    on.do("warm()")
    assert (trapped(off.pid), trapped(on.pid)) == (False, True)
    daemon.sync()
    assert jitsym("status").stdout.count("its JIT is off") == 1
    assert "its JIT is off" in daemon.describe(off.pid)["runtimes"][0]["note"]
    assert symbols(off.pid) == []


def test_a_build_without_a_jit_is_not_probed_and_is_no_warning(daemon):
    python = Python("3.14t")
    daemon.sync()
    (use,) = daemon.describe(python.pid)["runtimes"]
    assert use["advice"] == "this free-threaded build has no JIT, so nothing is probed"
    assert [f["probes"] for f in daemon.status()["files"] if f["runtime"] == "cpython"] == [0]
    assert "python" not in daemon.log()
    assert not map_path(python.pid).exists()


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("xdebugpy{number}\0\0\0\0\0", "xdebugpy{number}\0\0\0\0\1", "free-threaded"),
        ("{number}\0\0\0\0", "{future}\0\0\0\0", "supported: the final releases of 3.13 to 3.15"),
    ],
)
def test_an_unknown_jit_is_refused(old, new, reason, scratch):
    number = int(run(cpython.program("3.14"), "-c", "import sys; print(sys.hexversion)").stdout)
    numbers = {"number": number, "future": number + (5 << 16)}
    texts = {key: struct.pack("I", n).decode("latin1") for key, n in numbers.items()}
    old, new = (text.format(**texts).encode("latin1") for text in (old, new))
    (scratch / "python").write_bytes(
        cpython.program("3.14", "stripped").read_bytes().replace(old, new)
    )
    assert reason in jitsym("doctor", scratch / "python", check=False).stdout
