import json
import re
import shutil
from collections import Counter
from xml.etree import ElementTree

import dotnet
import java
import node
import perf
import pytest
from rig import PRIVATE, jitsym, one_line, run

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = "</text><script>alert(1)</script>&amp;'\";\x1b[2J\uffff"


def printed(pattern, text):
    return float(re.search(pattern, text)[1])


def roundings(share):
    """As a percentage with one decimal. JSON has six digits, so a tie may have gone either way."""
    return {round(100 * (share + error), 1) for error in (-1e-6, 1e-6)}


def report(path, *options):
    return json.loads(jitsym("report", "-i", path, "--json", *options).stdout)


def by_name(rows):
    return {row["name"]: row for row in rows}


def frames_of(path):
    """The name and colour of each frame of a flame graph, with the widest last."""
    frames = [e for e in ElementTree.parse(path).iter(f"{SVG}rect") if e.get("class") == "f"]
    frames.sort(key=lambda e: float(e.get("data-w")))
    return [(e.find(f"{SVG}title").text.split("\n")[0], e.get("fill")) for e in frames]


def labels_of(path):
    labels = [e for e in ElementTree.parse(path).iter(f"{SVG}svg") if e.get("class") == "l"]
    return [e.find(f"{SVG}text").text for e in labels]


def assert_under(path, leaf, caller):
    lines = [
        line.rsplit(" ", 1) for line in jitsym("report", "-i", path, "--folded").stdout.splitlines()
    ]
    counts = Counter()
    for stack, count in lines:
        if leaf in stack.rsplit(";", 1)[-1]:
            counts[caller in stack and "[cut stack]" not in stack] += int(count)
    assert counts[True] > 0.97 * counts.total() > 20, lines[:20]


def record_spins(daemon, path, **microseconds):
    jit = daemon.minijit()
    jit.load(0, 32, "caller")
    with perf.recording(path, jit.pid):
        for name, time in microseconds.items():
            jit.load(64, 32, name)
            jit.do("spin", 0, 64, time)


def test_shares_agree_with_perf_report_and_versions_are_together_and_apart(scratch):
    command = (java.tool(25, "java"), "-cp", java.classes(), "Ratio")
    perf.jitsym_record(scratch / "out", "--", *command, input="1000\n")
    ours, theirs = report(scratch / "out"), perf.report(scratch / "out")
    assert ours["samples"] == theirs.total()
    compared = [row for row in ours["functions"] if row["runtime"] == "hotspot"]
    assert len(compared) > 10
    for row in compared:
        assert row["samples"] == theirs[row["name"]] == sum(v["samples"] for v in row["versions"])
        assert row["share"] == pytest.approx(theirs[row["name"]] / theirs.total(), abs=1e-4)
    files = perf.report(scratch / "out", key="dso")
    runtimes = by_name(ours["runtimes"])
    assert runtimes["hotspot"]["samples"] == sum(
        n for f, n in files.items() if f.startswith("jitsym-")
    )
    modes = run(perf.PERF, "script", "-i", scratch / "out", "-F", "misc").stdout
    assert runtimes["kernel"]["samples"] == modes.count("K")
    tiers = by_name(runtimes["hotspot"]["tiers"])
    assert (
        ours["jit"]["samples"] >= runtimes["hotspot"]["samples"] - tiers["interpreter"]["samples"]
    )
    heavy = by_name(ours["functions"])["void Ratio.heavy(long)"]
    assert {version["tier"] for version in heavy["versions"]} >= {"c2-osr", "interpreter"}
    text = jitsym("report", "-i", scratch / "out").stdout
    assert printed(r"(\S+)% of the time", text) in roundings(ours["jit"]["share"])
    assert "void Ratio.heavy(long)\n" in text

    folded = Counter()
    for line in jitsym("report", "-i", scratch / "out", "--folded").stdout.splitlines():
        stack, count = line.rsplit(" ", 1)
        folded[stack] += int(count)
    assert folded.total() == theirs.total()
    under_main = "void Ratio.main(java.lang.String[]);void Ratio.heavy(long)"
    assert (
        sum(n for stack, n in folded.items() if stack.endswith(under_main))
        >= 0.99 * heavy["samples"]
    )
    assert any(";JavaCalls::call_helper;" in stack for stack in folded)

    jitsym("report", "-i", scratch / "out", "--flamegraph", scratch / "graph.svg")
    frames = frames_of(scratch / "graph.svg")
    colours = {colour for name, colour in frames if name == heavy["name"]}
    assert len(colours) == 1
    assert dict(frames)["JavaMain"] not in colours
    assert {"Ratio.heavy(long)", "JavaMain"} <= set(labels_of(scratch / "graph.svg"))


def test_diff_shows_what_changed_between_two_plain_recordings(daemon, scratch):
    record_spins(daemon, scratch / "before", grows=100000, shrinks=300000)
    record_spins(daemon, scratch / "now", grows=300000, shrinks=100000)
    options = ("--diff", scratch / "before")
    rows = by_name(report(scratch / "now", *options)["functions"])
    assert rows["grows"]["change"] == pytest.approx(0.5, abs=0.06)
    assert rows["shrinks"]["change"] == pytest.approx(-0.5, abs=0.06)
    assert rows["grows"]["share_before"] == pytest.approx(0.25, abs=0.04)
    text = jitsym("report", "-i", scratch / "now", *options).stdout
    assert printed(r"(\+\S+) .* grows\n", text) in roundings(rows["grows"]["change"])
    folded = jitsym("report", "-i", scratch / "now", *options, "--folded").stdout.splitlines()
    pairs = [[int(n) for n in line.split()[-2:]] for line in folded if ";grows " in line]
    assert [sum(side) for side in zip(*pairs, strict=True)] == [
        rows["grows"]["samples_before"],
        rows["grows"]["samples"],
    ]
    jitsym("report", "-i", scratch / "now", *options, "--flamegraph", scratch / "graph.svg")
    colours = dict(frames_of(scratch / "graph.svg"))
    assert (colours["grows"][:6], colours["shrinks"][:8]) == ("hsl(5,", "hsl(215,")


def test_names_stay_text_in_every_form(daemon, scratch):
    record_spins(daemon, scratch / "in", **{HOSTILE: 100000})
    shown = HOSTILE.replace("\x1b", "\\x1b").replace("\uffff", "\\xef\\xbf\\xbf")
    assert report(scratch / "in")["functions"][0]["name"] == shown
    assert shown in jitsym("report", "-i", scratch / "in").stdout
    assert (
        f";caller;{shown.replace(';', ':')} "
        in jitsym("report", "-i", scratch / "in", "--folded").stdout
    )
    jitsym("report", "-i", scratch / "in", "--flamegraph", scratch / "graph.svg")
    assert shown in dict(frames_of(scratch / "graph.svg"))
    assert shown in labels_of(scratch / "graph.svg")
    assert len(list(ElementTree.parse(scratch / "graph.svg").iter(f"{SVG}script"))) == 1


def test_a_moved_recording_finds_its_images_and_does_not_take_anothers(scratch):
    for name in ("first", "second"):
        perf.jitsym_record(scratch / name, "--", PRIVATE / "minijit", "churn 1 50000 1 0", "exit")
    run("mv", scratch / "first", scratch / "moved")
    run("mv", scratch / "first.images", scratch / "moved.images")
    assert report(scratch / "moved")["functions"][0]["name"] == "heavy_0"
    (image,), (other,) = scratch.glob("moved.images/*.so"), scratch.glob("second.images/*.so")
    other.rename(image)
    assert "from another recording" in jitsym("report", "-i", scratch / "moved").stderr
    assert report(scratch / "moved")["runtimes"][0]["name"] == "unnamed"


def test_a_recording_without_jit_code_says_so_and_bad_input_is_refused(scratch):
    busy = ("--", "sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done")
    run(perf.PERF, "record", "-g", *perf.SAMPLING, "-o", scratch / "in", *busy)
    assert jitsym("report", "-i", scratch / "in").stdout.startswith("No JIT code ran")
    assert "not a perf.data" in one_line(jitsym("report", "-i", "/bin/sh", check=False))
    assert "only one" in one_line(jitsym("report", "--json", "--folded", check=False), 2)


def test_the_tiers_of_a_javascript_function_are_one_function_under_whole_stacks(daemon, scratch):
    child = node.Node(24, "--always-sparkplug", "--no-use-osr")  # one long call stays unoptimized
    deep = ("-e", "cpu-clock", "-F", 499, "-m", "16M", "--call-graph", "dwarf,65528")
    daemon.sync()
    with perf.recording(scratch / "in", child.pid, *deep):
        child.do("heavy(5e7), ratio(60)")
    summary = report(scratch / "in")
    (heavy,) = (row for row in summary["functions"] if "heavy.js" in row["name"])
    assert heavy["name"].startswith("heavy heavy.js:")
    assert len({version["tier"] for version in heavy["versions"]}) >= 2
    assert any(row["name"].startswith("heavy.js:") for row in summary["lines"])
    assert_under(scratch / "in", "heavy heavy.js", "node::Start")


def test_the_tiers_of_a_dotnet_method_are_one_function_under_whole_stacks(scratch):
    # Each call then spends a good part of its time in its first tier.
    slow = ("DOTNET_TC_CallCounting=0", "DOTNET_TC_OnStackReplacement_InitialCounter=10000")
    program = ("env", "-i", "HOME=/tmp", *slow, dotnet.root(9) / "dotnet", dotnet.workload())
    perf.jitsym_record(scratch / "out", "-F", 499, "--", *program, input="tiers\n" * 1000)
    functions = by_name(report(scratch / "out")["functions"])
    hot = functions["int64 [Managed] Work.Managed::Hot(int32,bool)"]
    assert len({version["tier"] for version in hot["versions"]}) >= 2
    assert_under(scratch / "out", "Work.Managed.Hot(int, bool)", "Work.Managed.Main()")


@pytest.mark.parametrize("options", [(), ("--buildid-mmap",)], ids=["inode", "build id"])
def test_a_native_file_that_has_changed_lends_no_name(options, daemon, scratch):
    program = shutil.copy(PRIVATE / "minijit", scratch)
    jit = daemon.minijit(program)
    with perf.recording(scratch / "data", jit.pid, *perf.SAMPLING, *options):
        jit.do("flood 0 100000 10 f")
    jit.finish()

    def stacks():
        return jitsym("report", "-i", scratch / "data", "--folded").stdout

    assert "do_flood" in stacks()
    run("cp", PRIVATE / "minijit-bare", program)
    assert "[minijit]" in stacks()
    assert "do_flood" not in stacks()


def test_jit_code_that_only_calls_native_code_is_named(daemon, scratch):
    jvm = java.start(17, "Ratio")
    jvm.ask(200)
    with perf.recording(scratch / "data", jvm.pid, "-e", "context-switches", "-c", 1):
        jvm.ask(40)
    assert "Interpreter" in jitsym("report", "-i", scratch / "data", "--folded").stdout
