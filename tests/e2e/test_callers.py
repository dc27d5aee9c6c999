"""Small programs whose every stack is known, sampled and also stopped at each instruction."""

import itertools
import json
import os
import re
import shutil
import sys
from collections import Counter

import conda
import dotnet
import java
import node
import perf
import pytest
import stepping
from rig import PRIVATE, SLOWDOWN, WORKLOADS, Child, Daemon, jitsym, run

SERVED = "hotspot,v8,coreclr,gdb"
CUT, GAP = "[cut stack]", "[missing frames]"
STEPS, ROUNDS_MAX = 2500, 10
NOT_INLINED = (
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,Callers*::*",
    "-XX:CompileCommand=exclude,Callers::interpreted",
    "-Xbatch",
)
NO_SAFEPOINTS = (
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:GuaranteedSafepointInterval=0",
    "-XX:-MethodFlushing",
)


def stub(pattern):
    """JDK 26 and 27 each add words of their own."""
    return rf"(Stub Generator )?{pattern}(_stub( \(stub gen\))?)?"


# Who may call whom, as patterns of names. Whatever is not named here has no callee that is.
JAVA_CALLS = {
    "main": "run",
    "run": "calls|hash|allocate",
    "calls": "a|wave|measure|interpreted|copy",
    "a": "b",
    "b": "c",
    "c": "",
    "interpreted": "c",
    "wave": stub("(libmD?|d|SharedRuntime::d)([Ss]in|[Cc]os)"),
    "measure": "area",
    "area": "",
    "copy": stub("(arrayof_)?jbyte_(disjoint_)?arraycopy(_avx3)?"),
}
DOTNET_CALLS = {
    "Main": "Calls|Hot",
    "Calls": "A|Measure|Store",
    "A": "B",
    "B": "C",
    "C": "",
    "Measure": "Area",
    "Area": "",
    "Hot": "",
}
NODE_CALLS = {"main": "scan", "scan": "compare", "compare": "Builtins_String(Equal|LessThan)"}


def short(name):
    found = re.search(
        r"(?:Callers\S*|^Square|^Circle|^Line)\.(\w+)\(|^(?:JS:)?(\w+) \S*callers\.js",
        name,
    )
    return (found[1] or found[2]) if found else name


def check_known(stacks, calls, root):
    """Any frame that `calls` knows has the right caller. Returns the leaves of such stacks."""
    known = re.compile("|".join(filter(None, [*calls, *calls.values()])))
    leaves, wrong = Counter(), Counter()
    for stack, count in stacks.items():
        names = [short(name) for name in stack]
        places = [i for i, name in enumerate(names) if known.fullmatch(name)]
        if not places or names[places[-1]] == root:
            continue
        leaves[names[-1]] += count
        start = max((i for i in places if names[i] == root), default=-1)
        callers = [name for name in names[start:] if known.fullmatch(name)]
        if (
            CUT in names
            or GAP in names
            or start < 0
            or not all(
                re.fullmatch(calls.get(caller, ""), callee)
                for caller, callee in itertools.pairwise(callers)
            )
        ):
            wrong[tuple(names[-6:]), names[0]] += count
    assert not wrong
    return leaves


def sample(child, line, scratch, *options):
    with perf.jitsym_recording("-o", scratch / "out", *perf.SAMPLING, *options, "-p", child.pid):
        child.ask(line)
    return perf.folded(scratch / "out")


def sweep(child, line, scratch, calls, root, wanted):
    """Checks the stack at each instruction, until each pattern of leaves has been seen as often as
    `wanted` says. A round may be spent in a slow path of the runtime's. The child is left busy."""
    child.send(line)
    jitsym("sync", "--detail")
    tid, leaves = stepping.busy_thread(child.pid), Counter()
    for _ in range(ROUNDS_MAX):
        with stepping.stopped(tid), perf.recording(scratch / "in", tid, *stepping.EVERY_SWITCH):
            for _ in range(STEPS):
                stepping.step(tid)
        jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
        leaves += check_known(perf.folded(scratch / "out"), calls, root)
        if all(named(leaves, p) >= n for p, n in {".*": 0.9 * STEPS, **wanted}.items()):
            return leaves
    raise AssertionError(leaves)


def named(leaves, pattern):
    return sum(count for name, count in leaves.items() if re.fullmatch(pattern, name))


@pytest.mark.parametrize("tier", [(), ("-XX:TieredStopAtLevel=1",)], ids=["c2", "c1"])
@pytest.mark.parametrize("version", java.VERSIONS)
def test_java_has_its_known_stack_at_each_instruction(version, tier, daemon, scratch):
    jvm = java.start(version, *NOT_INLINED, *NO_SAFEPOINTS, *tier, "Callers")
    jvm.ask("calls 700")
    stubs = ("I2C/C2I adapters", "vtable chunks", JAVA_CALLS["wave"], JAVA_CALLS["copy"])
    wanted = dict.fromkeys((*"abc", "area", "interpreted", *stubs), 1)
    sweep(jvm, "calls 1000000", scratch, JAVA_CALLS, "main", wanted)


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_dotnet_has_its_known_stack_at_each_instruction_and_no_stub_is_unnamed(
    version, daemon, scratch
):
    child = dotnet.start_callers(version)
    daemon.sync()
    child.ask("calls 700")
    wanted = {"stub .*": 100, "[ABC]": 100, "Area": 1}
    leaves = sweep(child, "calls 1000000", scratch, DOTNET_CALLS, "Main", wanted)
    assert not named(leaves, ".*unnamed.*")


@pytest.mark.parametrize(
    "flags", [(), ("--max-lazy", "--no-opt", "--no-maglev")], ids=["optimized", "baseline"]
)
@pytest.mark.parametrize("version", node.VERSIONS)
def test_node_has_its_known_stack_at_each_instruction(version, flags, daemon, scratch):
    child = start_node(version, *flags)
    child.do(node_main(500))
    sweep(child, node_main(1000000), scratch, NODE_CALLS, "main", {NODE_CALLS["compare"]: 200})


@pytest.mark.parametrize("version", [20, 26])
def test_sparkplug_has_its_known_stack_after_any_number_of_calls(version, daemon, scratch):
    child = start_node(version, "--always-sparkplug", "--no-opt", "--no-maglev")
    child.do(node_main(100, "row"))
    calls = {"main": "row", "row": "idle", "idle": ""}
    sweep(child, node_main(1000000, "row"), scratch, calls, "main", {"row": 100})


@pytest.mark.parametrize("version", [20, 24])
def test_the_builtin_that_replaces_a_loop_is_not_its_own_caller(version, daemon, scratch):
    """On arm64 it returns to its own next instruction, through the link register."""
    only_loops = ("--no-concurrent-osr", "--concurrent-recompilation-delay=1000000", "--no-maglev")
    child = node.Node(version, "--allow-natives-syntax", "--no-turbo-inlining", *only_loops)
    child.do("require('./replaced.js')(100)")
    stacks = sample(child, f"require('./replaced.js')({1500 * SLOWDOWN})", scratch)
    callers = Counter()
    for stack, count in stacks.items():
        if stack[-1].endswith("OnStackReplacement"):
            callers[tuple(name.split(" /")[0] for name in stack[-3:-1])] += count
    assert callers.total() > 20
    assert set(callers) <= {("main", "loop"), ("main", GAP)}


def start_node(version, *flags):
    no_inlining = ("--no-turbo-inlining", "--no-maglev-inlining")
    return node.Node(version, *no_inlining, *node.IN_FOREGROUND, *flags)


def node_main(milliseconds, action="scan"):
    return f"require('./callers.js')({milliseconds}, '{action}')"


@pytest.mark.parametrize("version", java.VERSIONS)
def test_a_jvm_that_is_recorded_from_its_start_has_names_and_callers_for_its_stubs(
    version, scratch
):
    command = (java.tool(version, "java"), *NOT_INLINED, "-cp", java.classes(), "Callers")
    perf.jitsym_record(scratch / "out", "--", *command, input="hash 2000\n")
    hashing = {
        s: n
        for s, n in perf.folded(scratch / "out").items()
        if s[-1].startswith("sha512_implCompress")
    }
    assert sum(hashing.values()) > 500
    assert all("Callers.hash" in " ".join(stack) and CUT not in stack for stack in hashing), hashing
    assert any(name.startswith("sha512_implCompress") for name in perf.report(scratch / "out"))


@pytest.mark.parametrize("version", [21, 25])
def test_a_virtual_thread_has_its_frozen_frames_or_a_mark_for_them(version, daemon, scratch):
    jvm = java.start(version, *NOT_INLINED, "Callers")
    jvm.ask("virtual 300")
    working = {
        s: n
        for s, n in sample(jvm, f"virtual {1500 * SLOWDOWN}", scratch).items()
        if short(s[-1]) == "work"
    }
    assert sum(working.values()) > 500
    for stack in working:
        names = ";".join(map(short, stack))
        assert CUT not in stack
        assert "ForkJoinWorkerThread.run" in names
        assert re.search(
            r"(;task(;down){21}|Continuation\.run\(\);\[missing frames](;down)+);work$", names
        ), names


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_a_dotnet_loop_that_was_replaced_on_the_stack_is_there_once(version, daemon, scratch):
    child = dotnet.start_callers(version)

    def hot(*options):
        stacks = sample(child, "hot 400", scratch, *options)
        assert (
            json.loads(jitsym("report", "-i", scratch / "out", "--json").stdout)["functions"][0][
                "versions"
            ][0]["tier"]
            == "tier1-osr"
        )
        return Counter(
            {tuple(map(short, s[-3:])): n for s, n in stacks.items() if short(s[-1]) == "Hot"}
        )

    assert {stack[1:] for stack in hot()} == {("Main", "Hot")}
    assert hot("-g").most_common(1)[0][0][1:] == (GAP, "Hot")


def test_a_chain_by_frame_pointers_has_a_mark_where_a_builtin_had_no_frame(daemon, scratch):
    child = start_node(24)
    child.do(node_main(500))
    stacks = sample(child, node_main(700), scratch, "-g")
    callers = Counter()
    for stack, count in stacks.items():
        if re.fullmatch(NODE_CALLS["compare"], stack[-1]):
            callers[short(stack[-2])] += count
    assert callers[GAP] > 100
    assert set(callers) <= {GAP, "compare"}


def test_numba_is_unwound_by_its_own_call_frames_and_has_readable_names(scratch):
    python = conda.environment("numba", "python=3.12", "numba=0.61") / "bin/python"
    child = Child(python, WORKLOADS / "python/compiled.py", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert child.read() == "ready"
    Daemon("--code-size=0")  # so that only .eh_frame can tell
    stacks = {
        s: n
        for s, n in sample(child, "600", scratch).items()
        if s[-1].startswith("__main__::inner")
    }
    assert sum(stacks.values()) > 500
    for stack in stacks:
        assert stack[1].startswith("__libc_start_main")
        assert stack[-3:] == ("cpython::__main__::outer", "__main__::outer", "__main__::inner")
        assert GAP not in stack


@pytest.mark.parametrize("fate", ["upgraded", "in a container that ends"])
def test_a_file_that_goes_during_a_recording_keeps_its_names_and_callers(fate, scratch):
    (scratch / "bin").mkdir()
    program = scratch / "bin/minijit"
    if fate == "upgraded":
        child = Child(shutil.copy(PRIVATE / "minijit", program))
    else:
        copy = f"cp {PRIVATE / 'minijit'} {program}"
        script = f"mount -t tmpfs none {program.parent} && {copy} && exec {program}"
        child = Child("unshare", "--mount", "sh", "-c", script)
    child.read()
    Daemon("--runtime=itt")
    pids = f"{child.pid},{Child('cat').pid}"  # so that the recording outlasts it
    status = int(fate != "upgraded")  # --probe-under leaves its copy out, so no JIT code is named
    with perf.jitsym_recording("-o", scratch / "out", *perf.SAMPLING, "-p", pids, status=status):
        child.ask("churn 30 20000 1 0")
        if fate == "upgraded":
            os.rename(shutil.copy(sys.executable, scratch / "new"), program)
            child.ask("churn 30 20000 1 0")
        else:
            assert child.finish() == 0
    ours = list(perf.folded(scratch / "out").elements())
    theirs = [[frame.name for frame in stack] for stack in perf.stacks(scratch / "out")]
    for stacks in (ours, theirs):
        assert sum({"_start", "main"} <= set(stack) for stack in stacks) > 0.9 * len(stacks) > 100


@pytest.mark.usefixtures("annotating_perf")
def test_annotate_shows_a_calls_true_target_or_none(daemon, scratch):
    jvm = java.start(21, *NOT_INLINED, "Callers")
    jvm.ask("calls 700")
    sample(jvm, "calls 700", scratch)

    def targets(name):
        listing = run(perf.PERF, "annotate", "-i", scratch / "out", "--stdio", name).stdout
        return [short(target) for target in re.findall(r"call\w* +[0-9a-f]+ <(.*)>", listing)]

    found = targets("void Callers.calls(int)")
    assert {"a", "wave", "measure", "copy"} <= set(found)
    # It calls interpreted() through a stub of its own.
    others = {name for name in found if not re.fullmatch(JAVA_CALLS["calls"], name)} - {"calls"}
    assert not any(re.match(r"\S+ \S+\.\S+\(", name) or name in JAVA_CALLS for name in others), (
        others
    )
