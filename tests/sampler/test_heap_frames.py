"""Frames that no copy of the stack shows, against each runtime's own stack traces."""

import itertools
import json
import re

import cpython
import csharp_lines
import java
import node
import perf
import pytest
from rig import WORKLOADS, jitsym

SERVED = "v8,cpython,hotspot,mono"
CUT, GAP = "[cut stack]", "[missing frames]"
SCRIPT = (WORKLOADS / "node/traced.js").read_text().splitlines()
HOTTEST_LINE = next(n for n, text in enumerate(SCRIPT, 1) if "the hottest line" in text)


def recording(scratch, process, *options):
    return perf.jitsym_recording("-o", scratch / "out", *perf.SAMPLING, *options, "-p", process.pid)


def callers_of_spin(scratch, is_theirs):
    """The FILE:LINE of each, as stock perf has them."""
    found = []
    for stack in perf.source_stacks(scratch / "out"):
        spin = next(
            (i for i, f in enumerate(stack) if re.match(r"(py::|JS:.)?spin[: ]", f.name)), None
        )
        if spin is not None:
            found.append(tuple(f.line for f in stack[spin + 1 :] if is_theirs(f.line or f.name)))
    assert len(found) > 100
    return set(found)


def javascript_traces(process, action, microseconds):
    traces = process.do(f"t.trace({microseconds}, () => {action})")
    return [re.findall(r"([^/ (]+:\d+):\d+\)?$", trace, re.M)[1:] for trace in traces]


def within(file, traces):
    return {tuple(at for at in trace if at.startswith(file)) for trace in traces}


@pytest.mark.parametrize("flag", ["--jitless", "--no-sparkplug"])
@pytest.mark.parametrize("version", node.VERSIONS)
def test_interpreted_javascript_has_v8s_own_lines(version, flag, daemon, scratch):
    process = node.Node(version, flag)
    process.do("globalThis.t = require('./traced.js'), 0")
    with recording(scratch, process):
        traces = within("traced.js", javascript_traces(process, "t.outer(1)", 60000))
    assert len(traces) == 3
    ours = callers_of_spin(scratch, lambda at: at.startswith("traced.js"))
    assert ours == traces
    if flag == "--jitless":
        described = json.loads(jitsym("report", "-i", scratch / "out", "--json").stdout)
        assert described["lines"][0]["name"].endswith(f"traced.js:{HOTTEST_LINE}")
        (mix,) = (row for row in described["functions"] if row["name"].startswith("mix "))
        assert [version["tier"] for version in mix["versions"]] == ["interpreter"]
        # Math.imul is a builtin, which only mix() calls.
        builtin = [s for s in perf.folded(scratch / "out") if s[-1] == "Builtins_MathImul"]
        assert builtin
        assert all(next(n for n in reversed(s) if ".js:" in n).startswith("mix ") for s in builtin)


@pytest.mark.parametrize("version", [20, 26])
def test_the_callers_in_an_interpreted_compiler_have_v8s_own_lines(version, daemon, scratch):
    process = node.Node(version, "--jitless")
    action = f"t.compile('{node.typescript()}')"
    process.do(f"globalThis.t = require('./traced.js'), {action}, 0")
    with recording(scratch, process):
        traces = within("typescript.js", javascript_traces(process, action, 8000))
    ours = callers_of_spin(scratch, lambda at: at.startswith("typescript.js"))
    assert len(ours) > 10
    assert ours <= traces
    stacks = perf.folded(scratch / "out")
    nameless = [s for s in stacks.elements() if "Builtins_InterpreterEntryTrampoline" in s[:-1]]
    assert len(nameless) <= 0.01 * stacks.total()


def start_python(version, jit):
    process = cpython.Python(version, jit=jit)
    process.do("[sys.modules.setdefault('t', __import__('traced')).work() for _ in range(50)]")
    return process


@pytest.mark.parametrize("jit", [0, 1], ids=["interpreter", "jit"])
@pytest.mark.parametrize("version", cpython.VERSIONS)
def test_python_has_its_own_callers_and_lines(version, jit, daemon, scratch):
    process = start_python(version, jit)
    with recording(scratch, process):
        traces = process.do("sys.modules['t'].shapes()")
    assert len(traces) == 7
    ours = callers_of_spin(scratch, lambda at: re.search(r"^py::|(\.py|>):\d+$", at))
    assert ours == {tuple(reversed(trace)) for trace in traces}
    tiers = json.loads(jitsym("report", "-i", scratch / "out", "--json").stdout)["runtimes"]
    (python,) = (row for row in tiers if row["name"] == "cpython")
    assert (python["tiers"][0]["name"] == "trace") == jit


@pytest.mark.parametrize("jit", [0, 1], ids=["interpreter", "jit"])
@pytest.mark.parametrize("version", cpython.VERSIONS)
def test_each_call_in_pythons_library_is_one_that_its_profiler_sees(version, jit, daemon, scratch):
    process = start_python(version, jit)
    process.do("spend(500, sys.modules['t'].library)")
    with recording(scratch, process):
        process.do("spend(2000, sys.modules['t'].library)")
    calls, generators = process.do("(t := sys.modules['t']).calls_of(t.library)")
    seen = {tuple(pair) for pair in calls}
    stacks = perf.folded(scratch / "out")
    judged, wrong = 0, []
    for stack, count in stacks.items():
        names = [name for name in stack if name.startswith("py::") and name != "py::[cold exit]"]
        if names and names[-1] in generators:
            names.pop()  # The hook is not told of the call that only makes a generator.
        start = next((i for i, name in enumerate(names) if name.startswith("py::library:")), None)
        if start is None or CUT in stack or any("[unknown function]" in name for name in names):
            continue
        judged += count
        wrong += [pair for pair in itertools.pairwise(names[start:]) if pair not in seen] * count
    print(f"{judged} of {stacks.total()} stacks are whole, and {len(wrong)} calls are wrong")
    assert judged >= 0.99 * stacks.total() > 2000
    assert wrong == []


def test_a_forked_python_worker_has_its_callers(daemon, scratch):
    process = start_python("3.14", jit=0)
    with recording(scratch, process):
        assert int(process.ask("fork()")) != process.pid
        traces = process.do("sys.modules['t'].shapes()")
    ours = callers_of_spin(scratch, lambda at: re.search(r"^py::|(\.py|>):\d+$", at))
    assert ours >= {tuple(reversed(trace)) for trace in traces}


def test_monos_interpreter_has_the_callers_of_its_own_traces(daemon, scratch):
    child = csharp_lines.start_mono("6.12", "--interpreter", csharp_lines.mono_program())
    with recording(scratch, child):
        traces = child.ask("trace").split(";")
    assert len(traces) >= 14
    stacks = perf.folded(scratch / "out")
    ours = {
        " ".join(re.findall(r"^Orders\.[^:]*:(.+?)(?:<\w+>)? \(", "\n".join(reversed(s)), re.M))
        for s in stacks
        if ":Spin " in s[-1]
    }
    assert ours == {f"Spin Note {trace}" for trace in traces}
    assert sum(stacks[stack] for stack in stacks if CUT in stack) <= 0.01 * stacks.total()


def working(scratch, process, line, leaf):
    with recording(scratch, process, "-F", 199):
        process.ask(line)
    stacks = [stack for stack in perf.folded(scratch / "out").elements() if leaf in stack[-1]]
    assert len(stacks) > 20
    return stacks


@pytest.mark.parametrize("flag", ["-Xint", "-XX:-UseCompressedOops", "-XX:+UseSerialGC"])
@pytest.mark.parametrize("version", [21, 25])
def test_a_virtual_thread_has_its_frozen_frames(version, flag, daemon, scratch):
    jvm = java.start(version, flag, "-XX:-Inline", "Callers")
    jvm.ask("virtual 300")
    for stack in set(working(scratch, jvm, "virtual 1000", "Callers.work(")):
        names = ";".join(re.findall(r"\.([\w$]+)\(|(\[.*)", name)[0][0] for name in stack[-33:])
        assert not {CUT, GAP} & set(stack)
        assert re.search(r"run;enterSpecial;enter;enter0;.*;task(;down){21};work$", names)


@pytest.mark.parametrize("flag", ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"])
def test_no_frame_is_there_twice_while_a_monitor_has_them_frozen(flag, daemon, scratch):
    jvm = java.start(25, flag, "-XX:-Inline", "-XX:+UseSerialGC", "Contended")
    jvm.ask("1000")
    with recording(scratch, jvm, "-F", 4999):
        jvm.ask("2000")
    folded = perf.folded(scratch / "out")
    for caller, callee in {pair for stack in folded for pair in itertools.pairwise(stack)}:
        assert not ("Continuation.run(" in caller and "Continuation.doYield(" in callee)
    stacks = [stack for stack in folded.elements() if "Contended.work(" in str(stack)]
    assert sum("reeze" in s[-1] for s in stacks) > 20
    for stack in set(stacks):
        depth = sum("Contended.down(" in name for name in stack)
        assert sum("Contended.work(" in name for name in stack) == 1, ";".join(stack)
        assert depth == 21 or (depth < 21 and {CUT, GAP} & set(stack)), stack
    # Any other call into the JVM leaves them where they are.
    allocating = [stack for stack in stacks if "MemAllocator::allocate" in str(stack)]
    assert len(allocating) > 20
    assert sum(GAP in stack for stack in allocating) <= 0.01 * len(allocating)


def test_under_zgc_a_virtual_thread_has_a_mark_for_them(daemon, scratch):
    jvm = java.start(25, "-XX:+UseZGC", "-XX:-Inline", "Callers")
    jvm.ask("virtual 300")
    for stack in set(working(scratch, jvm, "virtual 1000", "Callers.work(")):
        assert GAP in stack or sum("Callers.down(" in name for name in stack) == 21


def test_a_deep_stack_is_whole_up_to_the_limit_and_marked_past_it(daemon, scratch):
    jvm = java.start(21, "-Xint", "Deep")
    for stack in set(working(scratch, jvm, "3000", "Deep.work(")):
        assert (sum("Deep.down(" in name for name in stack), CUT in stack) == (3000, False)
    assert max(map(len, perf.stacks(scratch / "out"))) > 3000
    assert all(stack[0] == CUT for stack in working(scratch, jvm, "5000", "Deep.work("))
