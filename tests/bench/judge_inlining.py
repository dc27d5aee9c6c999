"""Whether the hottest functions of real programs are those that the runtimes' profilers find."""

import itertools
import json
import re
from collections import Counter

import java
import node
import perf
import pytest
from judge import class_path
from measure import cpu_seconds
from rig import PATIENCE, jitsym, run

SERVED = "hotspot,v8"
CPU_SECONDS = 20
FIRST_TO_EXPAND_LEAVES = 25  # before it, Node's profiler has inlined functions only for callers
ALL_INSTRUCTIONS = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints")
TYPESCRIPT = """const ts = require(process.argv[1]);
for (let i = 0; i < 25; i++)
  ts.getPreEmitDiagnostics(ts.createProgram([process.argv[1].replace(/js$/, 'd.ts')], {types: []}));
"""


def folded(text):
    lines = (line.rsplit(" ", 1) for line in text.splitlines())
    return [(stack.split(";"), int(count)) for stack, count in lines]


def our_stacks(scratch):
    return folded(jitsym("report", "-i", scratch / "out", "--folded").stdout)


def count(stacks, name_of, total=False):
    """`name_of` gives None for a frame that is not of the runtime's language."""
    found = Counter()
    for stack, samples in stacks:
        for name in set(map(name_of, stack if total else stack[-1:])) - {None}:
            found[name] += samples
    return found


def give_verdict(label, ours, theirs):
    tenth = theirs.most_common(10)[-1][1]
    shared = sum(theirs[name] >= tenth for name, _ in ours.most_common(10))
    print(f"\n{label}: {shared} of the 10 hottest are shared")
    for name in dict(ours.most_common(10) + theirs.most_common(10)):
        print(f"    {ours[name] / ours.total():6.2%} {theirs[name] / theirs.total():6.2%} {name}")
    assert shared >= 9


def without_lambda_number(name):
    return re.sub(r"(?<=\$\$Lambda).*(?=\.)", "", name)


def our_method(frame):
    found = re.match(r"\S+ ([\w.$/+]+)\(", frame)
    return found and without_lambda_number(found[1])


def their_method(frame):
    found = re.fullmatch(r"[\w/$]+\.[\w$]+", without_lambda_number(frame))
    return found[0].replace("/", ".") if found and ".so" not in frame else None


@pytest.mark.parametrize("flags", [ALL_INSTRUCTIONS, ()], ids=["flag", "plain"])
@pytest.mark.parametrize("version", java.VERSIONS)
@pytest.mark.parametrize("program", ["javac", "h2"])
def judge_java_against_async_profiler(program, version, flags, daemon, scratch):
    options = (*flags, "-Xmx512m", "-cp", class_path())
    if program == "javac":
        jvm = java.javac(version, scratch, *options)
    else:
        jvm = java.start(version, *options, "Database")

    def work():
        end = cpu_seconds(jvm.pid) + CPU_SECONDS
        while cpu_seconds(jvm.pid) < end:
            jvm.ask("")

    ours = perf.jitsym_recording("-o", scratch / "out", *perf.SAMPLING, "-p", jvm.pid)
    theirs = java.async_profiling(version, jvm.pid, scratch / "theirs.collapsed", 613_000)
    work()
    if flags:
        with ours, theirs:
            work()
    else:
        # Their agent would turn the flag on.
        for profiling in (ours, theirs):
            with profiling:
                work()
    their_stacks = folded((scratch / "theirs.collapsed").read_text())
    give_verdict(
        f"{program}, JDK {version}, {'self time with the flag' if flags else 'total time'}",
        count(our_stacks(scratch), our_method, total=not flags),
        count(their_stacks, their_method, total=not flags),
    )


@pytest.mark.parametrize("version", [20, 22, 24, 25, 26])
def judge_node_against_its_own_profiler(version, daemon, scratch):
    """V8 gives a builtin's time to the next function that frame pointers lead to, which is not its
    caller if the builtin has no frame. With -g we follow the same pointers."""
    flags = ("--cpu-prof", "--cpu-prof-interval=613", "--cpu-prof-name=theirs")
    command = (node.home(version) / "bin/node", *flags, "-e", TYPESCRIPT)
    script = node.typescript() / "typescript.js"
    options = ("-g", "--", *command, script)
    perf.jitsym_record(scratch / "out", *options, cwd=scratch, timeout=10 * PATIENCE)
    profile = json.loads((scratch / "theirs").read_text())
    hits, theirs, ours = Counter(profile["samples"]), Counter(), Counter()
    for entry in profile["nodes"]:
        frame = entry["callFrame"]
        if frame["url"].endswith(script.name):
            place = f"{frame['lineNumber'] + 1}:{frame['columnNumber'] + 1}"
            theirs[f"{frame['functionName']} {place}"] += hits[entry["id"]]
    listed = run(perf.PERF, "script", "-i", scratch / "out", "-F", "ip,sym", perf.NO_KERNEL).stdout
    for sample in listed.split("\n\n"):
        frames = sample.strip().splitlines()
        if version < FIRST_TO_EXPAND_LEAVES:
            frames = itertools.dropwhile(lambda frame: perf.INLINED in frame, frames)
        for frame in frames:
            if re.search(r"InterpreterEntry|Heap::CollectGarbage|Handler$", frame):
                break
            if found := re.search(rf" (?:JS:o?[*+^]'?)?(\S*) {script}:(\d+:\d+)", frame):
                ours[f"{found[1]} {found[2]}"] += 1
                break
    give_verdict(f"tsc, Node {version}", ours, theirs)
