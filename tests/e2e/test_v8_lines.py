"""JavaScript's inlined functions and lines, against V8's own stack traces."""

import json
import math
import os
import re
from collections import Counter

import node
import perf
import pytest
from rig import SLOWDOWN, WORKLOADS, jitsym, run

SERVED = "v8"
VERSIONS = (20, 22, 24, 25, 26)
SCRIPT = (WORKLOADS / "node/traced.js").read_text().splitlines()
HOTTEST_LINE = next(n for n, text in enumerate(SCRIPT, 1) if "the hottest line" in text)
END_OF_OUTER = SCRIPT.index("  middle(n + 1);") + 1
FLAGS = (*node.IN_FOREGROUND, "--allow-natives-syntax", "--no-flush-bytecode")
TYPESCRIPT = """interface Account {
    balance: number;
}

enum Rate {
    Daily = 31,
}

function settle(account: Account): void {
    let x: number = account.balance;

    for (let i = 0; i < 200; i++) x = (Math.imul(x, Rate.Daily) + (x >>> 7)) | 0; // é
    account.balance = x;
}

function tick(account: Account): void {
    settle(account);
}

const account: Account = {balance: 1};
for (let i = 0; i < 1e6; i++) tick(account);
"""


def start(version, *flags):
    process = node.Node(version, *FLAGS, *flags)
    process.do("globalThis.t = require('./traced.js'), %NeverOptimizeFunction(t.spin), 0")
    return process


def compile_outer(process, tier):
    each = "for (const f of [t.outer, t.middle, t.inner])"
    process.do(f"{each} %PrepareFunctionForOptimization(f); for (const n of [1, 2]) t.outer(n); 0")
    process.do(
        {
            "sparkplug": f"{each} %CompileBaseline(f); 0",
            "maglev": "%OptimizeMaglevOnNextCall(t.outer); t.outer(1); 0",
            "turbofan": "%OptimizeFunctionOnNextCall(t.outer); t.outer(1); 0",
        }[tier]
    )


def record(process, action, scratch, microseconds=20000):
    """Returns V8's traces, as the FILE:LINE of each caller of spin()."""
    with perf.jitsym_recording("-o", scratch / "out", *perf.SCALED_SAMPLING, "-p", process.pid):
        traces = process.do(f"t.trace({microseconds * SLOWDOWN}, () => {action})")
    return [re.findall(r"([^/ (]+:\d+):\d+\)?$", trace, re.M)[1:] for trace in traces]


def callers_of_spin(path):
    """As stock perf has them."""
    found = []
    for stack in perf.source_stacks(path):
        spin = next((i for i, f in enumerate(stack) if re.search(r"\bspin /", f.name)), None)
        if spin is not None:
            found.append([f.line for f in stack[spin + 1 :]])
    assert len(found) > 100
    return found


def within(file, traces, last=math.inf):
    return {
        tuple(at for at in trace if at.startswith(file) and int(at.split(":")[1]) <= last)
        for trace in traces
    }


def report(scratch, *options):
    return jitsym("report", "-i", scratch / "out", *options)


def hottest(scratch):
    described = json.loads(report(scratch, "--json").stdout)
    return described["functions"][0], described["lines"][0]


@pytest.mark.parametrize("version", VERSIONS)
def test_callers_have_their_inlined_functions_and_lines_in_each_tier(version, daemon, scratch):
    process = start(version, *["--no-maglev"] * (version < 25))
    for tier in ("sparkplug", *["maglev"] * (version >= 25), "turbofan"):
        compile_outer(process, tier)
        traces = within("traced.js", record(process, "t.outer(1)", scratch), END_OF_OUTER)
        assert len(traces) == 3
        assert within("traced.js", callers_of_spin(scratch / "out"), END_OF_OUTER) == traces
        stacks = perf.source_stacks(scratch / "out")
        assert any(f.inlined for stack in stacks for f in stack if "middle" in f.name) == (
            tier != "sparkplug"
        )
        folded = report(scratch, "--folded").stdout
        assert re.search(r";outer [^;]*;middle [^;]*;inner [^;]*;inner [^;]*;spin ", folded)
        assert len(set(re.findall(r";(inner [^;]*\d);", folded))) == 1


@pytest.mark.parametrize("version", VERSIONS)
def test_a_leaf_has_its_inlined_function_and_line(version, daemon, scratch):
    process = start(version, "--no-maglev")
    record(process, "t.outer(1)", scratch, 100000)
    function, line = hottest(scratch)
    assert function["name"].startswith("mix ")
    assert function["versions"][0]["tier"] == "inlined"
    assert line["name"].endswith(f"/traced.js:{HOTTEST_LINE}")
    lines = perf.report(scratch / "out", key="srcline", env=perf.lines_of_images())
    assert lines.most_common(1)[0][0] == f"traced.js:{HOTTEST_LINE}"


def test_the_hottest_line_of_a_loop_is_the_one_that_v8s_profiler_finds(daemon, scratch):
    (scratch / "loop.js").write_text(
        "function settle(x) {\n for (let i = 0; i < 200; i++)\n"
        f"  {'x = (Math.imul(x, 31) + (x >>> 7)) | 0; ' * 8}\n return x;\n}}\n"
        "for (let i = 0, x = 1; i < 12e5; i++) x = settle(x) + 1 | 0;\n"
    )
    command = (node.home(22) / "bin/node", "--cpu-prof", "--cpu-prof-name=theirs", "loop.js")
    perf.jitsym_record(scratch / "out", "--", *command, cwd=scratch)
    theirs = Counter()
    for entry in json.loads((scratch / "theirs").read_text())["nodes"]:
        if entry["callFrame"]["url"].endswith("/loop.js"):  # and not Node's own scripts
            theirs.update({at["line"]: at["ticks"] for at in entry.get("positionTicks", ())})
    ((number, ticks),) = theirs.most_common(1)
    assert ticks > 0.7 * theirs.total()
    assert hottest(scratch)[1]["name"] == f"{scratch}/loop.js:{number}"


def test_a_maglev_that_keeps_no_table_gets_no_line_and_the_report_says_so(daemon, scratch):
    process = start(24, "--no-turbofan")
    record(process, "t.outer(1)", scratch, 100000)
    assert "which line or inlined function Maglev's" in report(scratch).stdout.splitlines()[1]


@pytest.mark.parametrize(("version", "maglev"), [(20, False), (26, False), (26, True)])
def test_the_callers_in_a_compiler_have_v8s_own_lines(version, maglev, daemon, scratch):
    process = start(version, "--always-sparkplug", "--maglev" if maglev else "--no-maglev")
    action = f"t.compile('{node.typescript()}')"
    process.do(f"for (let i = 0; i < 10; i++) {action}")
    traces = within("typescript.js", record(process, action, scratch, 2000))
    ours = within("typescript.js", callers_of_spin(scratch / "out"))
    assert len(ours) > 10
    source = (node.typescript() / "typescript.js").read_text().split("\n")

    def is_loop_around(our, their):
        """Maglev's own table has all but the first turn of a loop at the loop's line."""
        first, line = (int(at.split(":")[1]) - 1 for at in (our, their))
        loop = re.match(r"( +)(for|while|do)\b", source[first])
        return maglev and loop and first < line < source.index(loop[1] + "}", first)

    def agrees(stack, trace):
        pairs = zip(stack, trace, strict=False)
        return len(stack) == len(trace) and all(a == b or is_loop_around(a, b) for a, b in pairs)

    assert [s for s in ours if not any(agrees(s, trace) for trace in traces)] == []


def compile_typescript(scratch, *options):
    (scratch / "my src").mkdir()
    (scratch / "my src/bank.ts").write_text(TYPESCRIPT)
    command = (node.home(22) / "bin/node", node.typescript() / "tsc.js", "--target", "es2020")
    run(*command, "--lib", "es6", "--outDir", "my dist", *options, "my src/bank.ts", cwd=scratch)
    return scratch / "my dist/bank.js"


def assert_is_typescript(scratch):
    function, line = hottest(scratch)
    lines = TYPESCRIPT.splitlines()
    declared = 1 + next(n for n, text in enumerate(lines) if "function settle" in text)
    loop = 1 + next(n for n, text in enumerate(lines) if "imul" in text)
    assert function["title"] == f"settle {scratch}/my src/bank.ts:{declared}:16"
    assert "bank.js" in function["name"]
    assert line["name"] == f"{scratch}/my src/bank.ts:{loop}"


def test_a_module_with_its_map_inside_is_reported_as_typescript(daemon, scratch):
    script = compile_typescript(scratch, "--inlineSourceMap")
    module = script.rename(script.with_suffix(".js.mjs"))
    perf.jitsym_record(scratch / "out", "--", node.home(22) / "bin/node", module)
    assert_is_typescript(scratch)


def test_a_map_beside_a_script_is_used_only_if_it_is_whole_and_of_that_script(daemon, scratch):
    script = compile_typescript(scratch, "--sourceMap")
    beside = script.with_suffix(".js.map")
    perf.jitsym_record(scratch / "out", "--", node.home(22) / "bin/node", script)
    assert_is_typescript(scratch)
    assert report(scratch).stderr == ""

    for path, change, backdate, cause in (
        (beside, lambda text: text[:-9], True, "it is not JSON"),
        (beside, lambda text: text.replace(";", "?", 1), True, "damaged"),
        (beside, lambda text: text, False, "has changed since the recording"),
        (script, lambda text: "\n" + text, True, "not the script that ran"),
    ):
        text, time = path.read_text(), path.stat().st_mtime
        path.write_text(change(text))
        if backdate:
            os.utime(path, (time, time))
        assert cause in report(scratch).stderr
        function, line = hottest(scratch)
        assert function["title"] == function["name"]
        assert line["name"].startswith(f"{script}:")
        path.write_text(text)
        os.utime(path, (time, time))
    beside.unlink()
    os.mkfifo(beside)
    assert hottest(scratch)[1]["name"].startswith(f"{script}:")
