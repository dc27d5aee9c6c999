"""--diff of two releases of one program, whose functions have other names in each."""

import dotnet
import java
import node
import perf
import pytest
from reporting import described
from rig import jitsym, run

SERVED = "hotspot,v8,coreclr"
LOOP = "for (let i = 0; i < 3e5; i++) x = (Math.imul(x, 31) + (x >>> 7)) | 0; return x;"
SCRIPT = f"""function settle(x) {{
  {LOOP}
}}
const steps = [
  x => {{ {LOOP} }},
  x => {{ {LOOP} }},
];
function main(x) {{
  for (let i = 0; i < 150; i++) x = steps[1](steps[0](steps[0](steps[0](settle(settle(x))))));
}}
main(1);
"""
JAVA = """import java.util.function.LongUnaryOperator;
public class Release {
    static long state;
    static long spin(long x) {
        for (int i = 0; i < 300000; i++) x = (x ^ x >>> 7) * 31 + i;
        return x;
    }
    static long heavy(long x) { return spin(spin(spin(x))); }
    public static void main(String[] arguments) {
        ADDED
        LongUnaryOperator first = x -> heavy(x), second = x -> spin(x);
        for (int i = 0; i < 300; i++) state = first.applyAsLong(second.applyAsLong(state));
    }
}
"""
CSHARP = """using System;
static class Release {
    static long state;
    ADDED
    static void Main() {
        Func<long, long> step = x => {
            for (int i = 0; i < 300000; i++) x = (x ^ x >> 7) * 31 + i;
            return x;
        };
        for (int i = 0; i < 1000; i++) state = step(state);
    }
}
"""


def compare(scratch, pattern):
    """The samples before and now of each stack that has the text, and nearly all the time."""
    text = jitsym("report", scratch / "now", "--diff", scratch / "before", "--folded").stdout
    stacks = [line.rsplit(" ", 2) for line in text.splitlines() if pattern in line]
    return {s: (int(before), int(now)) for s, before, now in stacks if int(before) + int(now) > 60}


@pytest.mark.parametrize("folder", ["release {}", "same"])
def test_javascript_is_matched_across_moved_lines_and_folders(folder, daemon, scratch):
    # One line more puts the first step where the second was.
    for name, start in (("before", ""), ("now", "// new\n")):
        script = scratch / folder.format(name) / "app.js"
        script.parent.mkdir(exist_ok=True)
        script.write_text(start + SCRIPT)
        command = (node.home(22) / "bin/node", "--no-turbo-inlining", "--no-maglev", script)
        perf.jitsym_record(scratch / name, "--", *command)
    both = described(scratch / "now", "--diff", scratch / "before")
    hot = (row for row in both["functions"] if "app.js" in row["name"] and row["samples"] > 50)
    rows = {row["name"].split(" ", 1)[1]: row for row in hot}
    names = [f"{script}:2:16", f"{script}:6:3", f"{script}:7:3"]
    assert sorted(rows) == sorted(names)
    for side in ("samples", "samples_before"):
        shares = [rows[name][side] / sum(row[side] for row in rows.values()) for name in names]
        assert shares == pytest.approx([2 / 6, 3 / 6, 1 / 6], abs=0.07)
    assert not [r for r in both["functions"] if "release before" in r["name"]]
    (line,) = (row for row in both["lines"] if row["name"] == f"{script}:3")
    assert min(line["samples"], line["samples_before"]) > 100


def test_two_functions_of_one_name_in_a_file_that_has_not_changed_stay_two(daemon, scratch):
    script = scratch / "app.js"
    script.write_text(
        f"class A {{ run(x) {{ {LOOP} }} }}\nclass B {{ run(x) {{ {LOOP} }} }}\n"
        "function main(it) { for (let i = 0; i < 400; i++) it.run(i); }\n"
        "main(process.argv[2] === 'now' ? new B() : new A());\n"
    )
    for name in ("before", "now"):
        perf.jitsym_record(scratch / name, "--", node.home(22) / "bin/node", script, name)
    rows = described(scratch / "now", "--diff", scratch / "before")["functions"]
    runs = {r["name"].split(":")[1]: r for r in rows if r["name"].startswith(f"run {script}")}
    assert (runs["1"]["samples"], runs["2"]["samples_before"]) == (0, 0)
    assert min(runs["1"]["samples_before"], runs["2"]["samples"]) > 100


@pytest.mark.parametrize(("before", "now"), [(11, 11), (17, 21)])
def test_javas_lambdas_are_matched_across_numbers_and_addresses(before, now, daemon, scratch):
    added = "Runnable added = () -> state++; added.run();"
    for name, version, text in (("before", before, ""), ("now", now, added)):
        (scratch / "Release.java").write_text(JAVA.replace("ADDED", text))
        run(java.tool(version, "javac"), scratch / "Release.java")
        command = (java.tool(version, "java"), "-XX:-Inline", "-cp", scratch, "Release")
        perf.jitsym_record(scratch / name, "--", *command)
    stacks = compare(scratch, "Release$$Lambda")
    assert len(stacks) == 2, stacks
    for stack, counts in stacks.items():
        assert ("lambda$main$1(long);long Release.heavy" in stack) != ("lambda$main$2" in stack)
        assert min(counts) > 30, stacks


def test_csharps_lambdas_are_matched_across_numbers(daemon, scratch):
    for name, text in (("before", ""), ("now", "static void Added() {}")):
        program = dotnet.build("Release", text=CSHARP.replace("ADDED", text))
        command = (dotnet.root(9) / "dotnet", program)
        perf.jitsym_record(scratch / name, "--", *command, env=dotnet.variables())
    hottest = [described(scratch / name)["functions"][0]["name"] for name in ("before", "now")]
    assert hottest[0] != hottest[1]
    rows = described(scratch / "now", "--diff", scratch / "before")["functions"]
    (row,) = (row for row in rows if row["name"] in hottest)
    assert min(row["samples"], row["samples_before"]) > 200
