import bisect
import itertools
import json
import re
from collections import Counter, defaultdict

import cpython
import perf
import pytest
from cpython import VERSIONS, Python
from rig import jitsym

SERVED = "cpython"
OFTEN = ("-e", "cpu-clock", "-F", "9999", "-k", "CLOCK_MONOTONIC")
TRACE = r"py::({}):({}):({}) \[#[0-9a-f]{{8}}(, (an exit|exit \d+) of #[0-9a-f]{{8}})?\]"


class Matching(str):
    """The names that match a pattern."""

    def __contains__(self, name):
        return bool(re.fullmatch(self, name))


def judge_by(turns):
    """For perf.rightly_named_share(), from the workload's account of when and where it ran what."""
    beginnings = [turn["began"] for turn in turns]
    # The driver's own loops get hot too.
    others = TRACE.format(r"[\w.<>]+", r".*/driver\.py|.*/contextlib\.py", r"\d+")

    def names(leaf):
        turn = turns[max(bisect.bisect(beginnings, leaf.time) - 1, 0)]
        spinner = TRACE.format(turn["name"], r"spin\.py", "[4-7]")
        inside = any(0 <= leaf.address - start < size for start, size in turn["ranges"])
        if inside and turn["compiled"] <= leaf.time <= turn["ended"]:
            return Matching(spinner)
        return Matching(rf"{spinner}|{others}|py::\[cold exit\]")

    return names


def record(path, version, expression, *options):
    command = ("--", cpython.program(version), cpython.DRIVER)
    perf.jitsym_record(
        path, *options, *command, input=f"{expression}\n", env=cpython.environment(version)
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_three_to_one_in_a_map_and_under_churn_whole_or_split(version, daemon, scratch):
    python = Python(version)
    daemon.sync()
    with perf.recording(scratch / "plain", python.pid, *OFTEN):
        turns = python.do("ratio(20, 6)")
    daemon.sync()
    assert perf.rightly_named_share(scratch / "plain", judge_by(turns)) >= 0.99
    perf.assert_three_to_one(perf.report(scratch / "plain"), "py::heavy:", "py::light:")

    with perf.recording(scratch / "in", python.pid, *OFTEN):
        turns = python.do("ratio(150, 2, churn=True)")
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    assert perf.rightly_named_share(scratch / "out", judge_by(turns)) >= 0.99
    whole = perf.report(scratch / "out")
    perf.assert_three_to_one(whole, "py::heavy_", "py::light_")
    order, owners = [], defaultdict(set)
    for raw, named in zip(perf.stacks(scratch / "in"), perf.stacks(scratch / "out"), strict=True):
        if name := re.match(r"py::(heavy|light)_(\d+)", named[0].name):
            order.append((int(name[2]), name[1]))
            owners[raw[0].address >> 12].add(name[0])
    assert order == sorted(order)
    assert len(set(order)) == len(turns)
    assert sum(len(names) - 1 for names in owners.values()) >= 50

    jitsym("inject", "--split", "-i", scratch / "in", "-o", scratch / "split")
    rejoined, uops = Counter(), Counter()
    for name, count in perf.report(scratch / "split").items():
        if part := re.fullmatch(r"(py::.*\])(?: (_\w+)#\d+)?", name):
            rejoined[part[1]] += count
            uops[part[2]] += count
    assert rejoined == {name: count for name, count in whole.items() if name.startswith("py::")}
    assert uops.pop(None, 0) < 0.01 * uops.total()
    assert "_ITER_NEXT_RANGE" in uops
    ours = json.loads(jitsym("report", "-i", scratch / "out", "--json", "--limit", 1000).stdout)
    assert {row["name"]: row["samples"] for row in ours["micro_ops"]} == uops


@pytest.mark.parametrize("version", VERSIONS)
def test_stacks_reach_main_through_executors(version, scratch):
    work = "spend(600, branchy, 100000), spend(600, library)"
    deep = ("-m", "64M", "--call-graph", "dwarf,16384")  # room for all, should perf fall behind
    record(scratch / "out", version, work, "--split", *deep)
    stacks = [[f for f in s if f.address < 1 << 56] for s in perf.stacks(scratch / "out")]
    leaves = [stack for stack in stacks if stack and perf.is_jit(stack[0])]
    callers = [
        s
        for s in stacks
        if s and not perf.is_jit(s[0]) and any(f.name.startswith("py::") for f in s)
    ]
    assert sum(s[0].name.startswith("py::") for s in leaves) >= 0.99 * len(leaves)
    ran = {s[0].name.split(":")[2] for s in leaves if "/loops.py:" in s[0].name}
    assert "branchy" in ran
    assert ran <= {"branchy", "triple", "library", "library.<locals>.<genexpr>"}
    assert any(re.search(r"\] _\w+#\d+$", stack[0].name) for stack in leaves)
    for group in (leaves, callers):
        assert len(group) >= 100
        # main() jumps to Py_BytesMain(), and so has no frame.
        whole = [
            s for s in group if s[-1].name == "_start" and "Py_BytesMain" in {f.name for f in s}
        ]
        assert [[f.name for f in s] for s in group if s not in whole] == []
        above = Counter(
            caller.name
            for stack in whole
            for frame, caller in itertools.pairwise(stack)
            if frame.name.startswith("py::")
        )
        assert {name.split(".")[0] for name in above} == {"_PyEval_EvalFrameDefault"}, above


@pytest.mark.parametrize("version", VERSIONS)
def test_report_ranks_executors_lines_and_side_exits_and_their_change(version, scratch):
    for name, weights in (("before", (1, 3)), ("now", (3, 1))):
        work = f"spend(100, branchy, 100000), ratio(20, 4, weights={weights})"
        record(scratch / name, version, work, "-g")
    options = ("-i", scratch / "now", "--limit", 1000)
    ours = json.loads(jitsym("report", *options, "--json").stdout)
    theirs = {n: c for n, c in perf.report(scratch / "now").items() if re.match(r"py::.*\[#", n)}

    def counts(key):
        return {row["name"]: row["samples"] for row in ours[key]}

    assert counts("executors") == theirs
    assert counts("side_exits") == {n: c for n, c in theirs.items() if " of #" in n}
    assert any(name.startswith("py::branchy:") for name in counts("side_exits"))
    spun = sum(c for n, c in theirs.items() if ":spin.py:" in n)
    lines = {name: count for name, count in counts("lines").items() if name.startswith("spin.py:")}
    assert {"spin.py:4", "spin.py:7"} <= set(lines) <= {f"spin.py:{n}" for n in range(4, 8)}
    assert sum(lines.values()) >= 0.99 * spun
    assert counts("functions")["py::heavy:spin.py"] == sum(
        c for n, c in theirs.items() if n.startswith("py::heavy:")
    )

    options += ("--diff", scratch / "before")
    diff = json.loads(jitsym("report", *options, "--json").stdout)
    before = json.loads(
        jitsym("report", "-i", scratch / "before", "--limit", 1000, "--json").stdout
    )
    text = jitsym("report", *options).stdout
    for key in ("executors", "side_exits", "lines", "micro_ops"):
        assert {r["name"]: r["samples_before"] for r in diff[key] if r["samples_before"]} == {
            row["name"]: row["samples"] for row in before[key]
        }
        assert any(row["samples"] and row["samples_before"] for row in diff[key])
        assert diff[key][0]["name"] in text
    moved = {row["name"].split(":")[2]: row for row in reversed(diff["executors"])}
    assert moved["heavy"]["change"] > 0 > moved["light"]["change"]
    assert moved["heavy"]["samples_before"] > 0
