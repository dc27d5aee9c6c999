"""Tiers, recompilations and the runtimes' own work, against each runtime's own account."""

import json
import re
from collections import Counter

import java
import node
import perf
import pytest
from reporting import described, perf_counts, table
from rig import JITSYM, Daemon, jitsym, run

SERVED = "hotspot,v8"
BRANCHES = 8
# HotSpot compiles no method of more than 8,000 bytes of bytecode, and no branch not yet taken.
JAVA = f"""public class Planted {{
    static long state = 1;
    static long huge(long x) {{ {"x = (x ^ x >>> 7) * 31 + 5; " * 700} return x; }}
    static long small(long x) {{ for (int i = 0; i < 3000; i++) x = (x ^ x >>> 7) * 31; return x; }}
    static long fickle(long x, int phase) {{
        {" ".join(f"if (phase == {n}) x += {n};" for n in range(BRANCHES))}
        return x;
    }}
    public static void main(String[] arguments) throws Exception {{
        new ProcessBuilder("{JITSYM}", "sync").start().waitFor();
        for (int phase = 0; phase < {BRANCHES}; phase++) {{
            for (int i = 0; i < 50000; i++) state = fickle(state, phase);
            for (int i = 0; i < 5000; i++) state = small(huge(state));
        }}
    }}
}}
"""
SCRIPT = """
function fickle(o) { let x = o.value; for (let i = 0; i < 50; i++) x = x * 3 % 7; return x; }
function steady(x) { for (let i = 0; i < 1000; i++) x = (Math.imul(x, 31) + 1) | 0; return x; }
function huge(x) { BODY return x; }
function main() {
  for (let round = 0; round < 8; round++) {
    const o = {value: 1};
    %PrepareFunctionForOptimization(fickle); fickle(o);
    %OptimizeFunctionOnNextCall(fickle); fickle(o);
    %DeoptimizeFunction(fickle);
    for (let i = 0, x = 1; i < 300; i++) for (let k = 0; k < 30; k++) x = steady(k ? x : huge(x));
  }
}
// The probes go in a moment after the process starts, and what a rundown finds has no time.
%NeverOptimizeFunction(main);
require('child_process').execFileSync('JITSYM', ['sync']);
main();
""".replace("BODY", "x = (Math.imul(x, 31) + (x >>> 7)) | 0; " * 4000).replace(
    "JITSYM", str(JITSYM)
)


def listed(rows, text):
    return [row for row in rows if text in row["name"]]


@pytest.mark.parametrize("recorder", ["jitsym", "perf"])
def test_java_has_a_method_that_is_too_large_and_one_that_is_deoptimized(recorder, daemon, scratch):
    (scratch / "Planted.java").write_text(JAVA)
    run(java.tool(21, "javac"), scratch / "Planted.java")
    path, flags = scratch / "out", ("-Xbatch", "-XX:-Inline", "-XX:+PrintCompilation")
    command = (java.tool(21, "java"), *flags, "-cp", scratch, "Planted")
    if recorder == "jitsym":
        log = perf.jitsym_record(path, "--", *command).stdout
    else:
        daemon.stop()
        Daemon("--always-detail")
        deep = ("-e", "cpu-clock", "-F", 499, "--call-graph", "dwarf,4096")
        log = run(perf.PERF, "record", *deep, "-o", path, "--", *command).stdout
    theirs = len(re.findall(r" 4 +Planted::fickle \(\d+ bytes\)$", log, re.M))
    assert (theirs >= BRANCHES - 1, "Planted::huge" in log) == (True, False)
    found = described(path)
    (lower,) = listed(found["below_top_tier"], "Planted.huge")
    assert (lower["tier"], lower["share"] > 0.1) == ("interpreter", True)
    assert listed(found["below_top_tier"], "Planted.small") == []
    (again,) = (row for row in listed(found["recompiled"], "fickle") if row["tier"] == "c2")
    assert again["compilations"] == theirs
    assert listed(found["recompiled"], "small") == []
    assert found["runtime_work"]["interpreters"]["samples"] >= lower["samples"]
    text = jitsym("report", path).stdout
    assert table(text, "Hot, but never")[0] == "long Planted.huge(long)  (interpreter)"
    assert "long Planted.fickle(long, int)  (c2)" in table(text, "Compiled again")
    assert listed(described(path, "--time", "90%,")["recompiled"], "fickle") == []


def test_javascript_has_the_same_two(daemon, scratch):
    (scratch / "planted.js").write_text(SCRIPT)
    flags = ("--allow-natives-syntax", "--no-maglev", "--trace-opt", *node.IN_FOREGROUND)
    command = (node.home(22) / "bin/node", *flags, scratch / "planted.js")
    log = perf.jitsym_record(scratch / "out", "--", *command).stdout
    theirs = Counter(re.findall(r"completed compiling \S+ <JSFunction (\w+)", log))
    assert (theirs["fickle"] >= 8, theirs["steady"] > 0, theirs["huge"]) == (True, True, 0)
    found = described(scratch / "out")
    assert [(r["name"].split()[0], r["compilations"]) for r in found["recompiled"]] == [
        ("fickle", theirs["fickle"])
    ]
    assert [row["name"].split()[0] for row in listed(found["below_top_tier"], "planted")] == [
        "huge"
    ]


def test_javacs_compilers_and_collectors_have_the_time_of_their_threads(daemon, scratch):
    jvm = java.javac(21, scratch, "-Xmx64m", "-XX:+UseG1GC", classes="HashMap")
    with perf.jitsym_recording("-o", scratch / "out", "-p", jvm.pid):
        assert jvm.ask("go") == "started"
        jvm.read()
    threads = perf_counts(scratch / "out", "comm")
    work = described(scratch / "out")["runtime_work"]
    compilers = sum(n for name, n in threads.items() if "CompilerThre" in name)
    collectors = sum(n for name, n in threads.items() if name.startswith(("GC Thread", "G1 ")))
    assert compilers <= work["compilers"]["samples"] <= 1.1 * compilers
    assert 5 < collectors <= work["collectors"]["samples"] <= collectors + threads["VM Thread"]


def test_nodes_collector_has_the_share_that_its_own_profiler_finds(daemon, scratch):
    (scratch / "keep.js").write_text(
        "const kept = new Array(1e6);\n"
        "for (let i = 0; i < 6e6; i++) kept[i * 7919 % 1e6] = {i, text: [i, i]};\n"
    )
    # A small young generation keeps the collector's share large on any machine.
    flags = ("--single-threaded", "--max-semi-space-size=1", "--cpu-prof", "--cpu-prof-name=theirs")
    perf.jitsym_record(
        scratch / "out", "--", node.home(22) / "bin/node", *flags, "keep.js", cwd=scratch
    )
    nodes = json.loads((scratch / "theirs").read_text())["nodes"]
    hits = Counter()
    for entry in nodes:
        hits[entry["callFrame"]["functionName"]] += entry["hitCount"]
    main = described(scratch / "out")["processes"][0]["pid"]
    ours = described(scratch / "out", "--thread", main)["runtime_work"]["collectors"]["share"]
    assert ours == pytest.approx(hits["(garbage collector)"] / hits.total(), abs=0.15)
    assert ours > 0.3
