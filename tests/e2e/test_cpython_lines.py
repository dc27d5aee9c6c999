"""The functions that a trace goes through, against the lines that Python's compiler gives each."""

import functools
import json
import re
from pathlib import Path

import cpython
import perf
import pytest
from rig import WORKLOADS, jitsym, run

SCRIPT = WORKLOADS / "python/branches.py"

LISTER = """
import json, sys, types
found, waiting = {}, [compile(open(sys.argv[1]).read(), "", "exec")]
for code in waiting:
    found.setdefault(code.co_qualname, []).extend(line for _, _, line in code.co_lines())
    waiting += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
print(json.dumps(found))
"""


@functools.cache
def lines_of_functions(version, path):
    listed = run(cpython.program(version), "-c", LISTER, path, env=cpython.environment(version))
    return {name: set(lines) for name, lines in json.loads(listed.stdout).items()}


@pytest.mark.parametrize("version", cpython.VERSIONS)
def test_time_in_a_trace_goes_to_the_function_whose_code_it_is(version, scratch):
    command = ("--", cpython.program(version), SCRIPT)
    perf.jitsym_record(scratch / "out", *command, env=cpython.environment(version))
    report = json.loads(jitsym("report", "-i", scratch / "out", "--json", "--limit", 9999).stdout)
    functions = {row["name"]: row["samples"] for row in report["functions"]}
    lines = {row["name"]: row["samples"] for row in report["lines"]}
    for name in ("step", "loop"):
        by_line = sum(
            lines.get(f"{SCRIPT}:{n}", 0) for n in lines_of_functions(version, SCRIPT)[name]
        )
        # The code that enters a trace is its function's, and has no line.
        assert 20 < by_line <= functions[f"py::{name}:{SCRIPT}"] < 1.5 * by_line
    folded = jitsym("report", "-i", scratch / "out", "--folded").stdout
    assert f";py::loop:{SCRIPT};py::step:{SCRIPT} " in folded
    assert f"py::step:{SCRIPT};py::loop" not in folded

    places = {
        (found[1], found[2], int(frame.line.split(":")[1]))
        for stack in perf.source_stacks(scratch / "out")
        for frame in stack
        if frame.line and (found := re.match(r"py::([\w.<>]+):(/\S*?\.py)\b", frame.name))
        if Path(found[2]).stem in ("branches", "difflib", "fractions", "textwrap")
    }
    assert len(places) > 20
    assert [
        (f, path, n) for f, path, n in places if n not in lines_of_functions(version, path)[f]
    ] == []
