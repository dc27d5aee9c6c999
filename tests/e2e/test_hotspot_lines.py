"""Java's inlined methods and lines, against the JVM's own stack traces."""

import json
import re
import shutil
from collections import Counter

import java
import perf
import pytest
from rig import WORKLOADS, Daemon, jitsym, symbols

SERVED = "hotspot"
FLAGS = (
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:+ShowHiddenFrames",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,Traced::spin",
    "-XX:CompileCommand=dontinline,Traced::outer",
    "-Xbatch",
)
HOTTEST_LINE = next(
    f"Traced.java:{number}"
    for number, text in enumerate((WORKLOADS / "Traced.java").read_text().splitlines(), 1)
    if "the hottest line" in text
)


def method(name):
    found = re.search(r"\.([\w$<>]+)\(", name)
    return found[1] if found else name


def record(jvm, line, scratch, *options):
    """Returns the JVM's traces. A frame that has no line has only its method."""
    with perf.jitsym_recording("-o", scratch / "out", *perf.SAMPLING, *options, "-p", jvm.pid):
        traces = jvm.ask(line).split(";")
    return {re.sub(r"@\S*:-\d", "", trace) for trace in traces}


def callers_of_spin(path):
    """As stock perf has them, in the form of the JVM's traces."""
    found = Counter()
    for stack in perf.source_stacks(path):
        frames = [method(f.name) + (f"@{f.line}" if f.line else "") for f in stack if "(" in f.name]
        text = re.search(r"(?:^| )spin(?:@Traced\S+)? (.*main@\S+)", " ".join(frames))
        if text:
            found[text[1]] += 1
    assert found.total() > 100
    return found


def report(scratch, *options):
    return jitsym("report", "-i", scratch / "out", *options).stdout


@pytest.mark.parametrize("version", java.VERSIONS)
def test_a_plain_jvm_has_exact_callers_and_no_guess_at_a_leaf(version, daemon, scratch):
    jvm = java.start(version, *FLAGS, "Traced")
    jvm.ask("calls 2 5000")
    jvm.ask("calls 100000 0")
    jvm.ask("calls 2 5000")
    jvm.ask("calls 100000 0")
    traces = record(jvm, "calls 10 5000", scratch)
    assert len(traces) == 6
    assert set(callers_of_spin(scratch / "out")) == traces

    assert re.search(
        r"outer\(int\);\S+ Traced.middle\(int\);\S+ Traced.inner", report(scratch, "--folded")
    )
    assert "-XX:+DebugNonSafepoints" in report(scratch).splitlines()[1]
    described = json.loads(report(scratch, "--json"))
    hottest = described["functions"][0]
    assert method(hottest["name"]) in ("spin", "work")
    assert described["caveats"][0]["share"] >= hottest["share"] > 0.5
    assert not any(v["tier"] == "inlined" for f in described["functions"] for v in f["versions"])


@pytest.mark.parametrize("version", java.VERSIONS)
def test_with_the_jvms_flag_a_leaf_has_its_inlined_method_and_line(version, scratch):
    Daemon("--always-detail")
    jvm = java.start(version, *FLAGS, "-XX:+DebugNonSafepoints", "Traced")
    jvm.ask("calls 4 5000")
    record(jvm, "calls 10 5000", scratch)
    described = json.loads(report(scratch, "--json"))
    hottest, line = described["functions"][0], described["lines"][0]
    assert hottest["name"] == "long Traced.mix(long)"
    assert hottest["versions"][0]["tier"] == "inlined"
    assert line["name"] == HOTTEST_LINE
    assert line["share"] > 0.7
    assert described["caveats"] == []
    report(scratch, "--flamegraph", scratch / "flame.svg")
    boxes = re.findall(r"<rect ([^>]*)><title>([^<]*)", (scratch / "flame.svg").read_text())
    fills = {method(title): re.search(r"fill='(.*?)'", box)[1] for box, title in boxes}
    assert fills["mix"] != fills["spin"]
    assert (
        perf.report(scratch / "out", key="srcline", env=perf.lines_of_images()).most_common(1)[0][0]
        == HOTTEST_LINE
    )


@pytest.mark.parametrize("version", java.VERSIONS)
def test_without_compilers_methods_have_names_and_lines(version, daemon, scratch):
    jvm = java.start(version, *FLAGS, "-Xint", "Traced")
    jvm.ask("calls 2 1")  # Classes are loaded now, which would take a share of its own.
    traces = record(jvm, "calls 10 10000", scratch)
    assert set(callers_of_spin(scratch / "out")) == traces
    described = json.loads(report(scratch, "--json"))
    assert described["lines"][0]["name"] == HOTTEST_LINE
    shares = {row["name"]: row["share"] for row in described["functions"]}
    assert shares.get("Interpreter", 0) < 0.01


def test_the_interpreter_does_not_count_as_a_name(daemon, scratch):
    jvm = java.start(21, "-Xint", "Traced")
    with perf.recording(scratch / "in", jvm.pid):
        jvm.ask("calls 10 5000")
    said = jitsym("inject", "-i", scratch / "in", "-o", scratch / "out").stderr
    named, all_samples = map(int, re.search(r"hotspot: named (\d+) of (\d+)", said).groups())
    assert all_samples - named == perf.report(scratch / "out")["Interpreter"] > 100


def is_in_outer_itself(stack):
    """A compiled leaf has no line. The kernel's frames have no names here."""
    leaf = next((frame for frame in stack if frame.name != "[unknown]"), None)
    return leaf and (method(leaf.name), leaf.line) == ("outer", "")


def test_plain_perf_has_inlined_callers_from_its_first_sample_on(daemon, scratch):
    jvm = java.start(21, *FLAGS, "-XX:+PreserveFramePointer", "Traced")
    for line in ("calls 2 5000", "calls 100000 0") * 2:
        jvm.ask(line)
    daemon.sync()
    with daemon.paused(), perf.recording(scratch / "in", jvm.pid):
        traces = jvm.ask("calls 10 5000").split(";")
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    # Frame pointers do not tell which method the interpreter runs.
    chains = {
        " ".join(
            f"{method(f.name)}@{f.line}"
            for f in stack
            if re.search(r"Traced\.(inner|middle|outer)", f.name)
        )
        for stack in perf.source_stacks(scratch / "out")
        if not is_in_outer_itself(stack)
    }
    assert chains - {""} == {trace.rsplit(" ", 1)[0] for trace in traces}


def test_lookup_prints_the_chain(daemon):
    jvm = java.start(21, *FLAGS, "Traced")
    traces = jvm.ask("calls 2 100").split(";")
    jvm.ask("calls 100000 0")
    (code,) = (s for s in symbols(jvm.pid, "--method", "Traced.outer") if s["tier"] == "c2")
    addresses = " ".join(f"{int(code['start'], 16) + n:x}" for n in range(code["size"]))
    chains = set()
    for answer in jitsym("lookup", jvm.pid, input=addresses).stdout.splitlines():
        _, name, *fields = answer.split("\t")
        methods = [method(text) for text in (name, *fields) if "(" in text]
        lines = [text.split()[-1] for text in (*fields[1:], *fields[:1]) if "(" not in text]
        chains.add(
            " ".join(f"{m}@{n}" for m, n in reversed(list(zip(methods, lines, strict=False))))
        )
    assert chains >= {trace.rsplit(" ", 1)[0] for trace in traces}


@pytest.mark.parametrize("version", [17, 25])
def test_the_callers_of_a_compiler_have_the_jvms_own_lines(version, daemon, scratch):
    jvm = java.start(version, *FLAGS[:-1], "Traced")
    source = shutil.copy(WORKLOADS / "Traced.java", scratch)
    for _ in range(3):
        jvm.ask(f"javac {source} 1")
    traces = record(jvm, f"javac {source} 4000", scratch)
    ours = callers_of_spin(scratch / "out")
    assert len(ours) > 10
    assert set(ours) - traces == set()
    functions = json.loads(report(scratch, "--json", "--limit", 9999))["functions"]
    assert not [f["name"] for f in functions for v in f["versions"] if v["tier"] == "inlined"]
