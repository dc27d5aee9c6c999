"""--pprof, as Go's own tool reads it."""

import functools
import os
import re
from collections import Counter

import conda
import node
import perf
from reporting import described, samples_by, spin
from rig import CACHE, WORKLOADS, jitsym, one_line, run

SERVED = "itt,v8"
HOSTILE = 'a"b\\c\x1b[2J\udcff 𝄞'


@functools.cache
def tool():
    """Go builds it on first use, from its own sources."""
    go = conda.environment("go-1.26", "go-nocgo=1.26") / "bin/go"
    variables = {"GOCACHE": str(CACHE / "go-build"), "CGO_ENABLED": "0", "HOME": "/tmp"}
    return run(go, "tool", "-n", "pprof", env=os.environ | variables, timeout=1800).stdout.strip()


def pprof(path, *options):
    return run(tool(), "-sample_index=samples", *options, path).stdout


def flat(path, *options):
    text = pprof(path, "-top", "-nodefraction=0", "-nodecount=100000", *options)
    rows = re.findall(
        r"^ *(\d+) +\S+% +\S+% +\d+ +\S+%  (.*?)(?: \((?:partial-)?inline\))?$", text, re.M
    )
    found = Counter()
    for count, name in rows:
        found[name] += int(count)
    return +found


def tags(path):
    return {
        key: {
            text: int(n) for n, text in re.findall(r"^ +(\d+)(?:\.0)? \(.*?\): (.*)$", rows, re.M)
        }
        for key, rows in re.findall(r"^ (\w+): Total.*\n((?:.+\n)+)", pprof(path, "-tags"), re.M)
    }


def test_pprof_has_the_reports_totals_inlined_frames_lines_and_labels(daemon, scratch):
    process = node.Node(22, *node.IN_FOREGROUND)
    path, profile = scratch / "out", scratch / "out.pb.gz"
    with perf.jitsym_recording("-o", path, *perf.SAMPLING, "-p", process.pid):
        process.do(
            "globalThis.t = require('./traced.js'), t.trace(150000, () => t.outer(1)).length"
        )
    assert jitsym("report", path, "--pprof", profile).stdout == ""
    ours = described(path)
    assert flat(profile) == samples_by(ours["functions"], "title")
    source = (WORKLOADS / "node/traced.js").read_text().splitlines()
    line = 1 + next(n for n, text in enumerate(source) if "the hottest line" in text)
    ((hottest, count),) = flat(profile, "-lines").most_common(1)
    assert (hottest.split("/")[-1], count) == (f"traced.js:{line}", ours["lines"][0]["samples"])
    assert re.search(r"mix \S+ \(inline\)\n +work \S+\n +spin ", pprof(profile, "-traces"))
    labels = tags(profile)
    assert labels["runtime"] == samples_by(ours["runtimes"])
    assert labels["thread"] == samples_by(ours["threads"])
    assert labels["process"] == samples_by(ours["processes"])
    assert labels["pid"] == {str(process.pid): ours["samples"]}
    assert labels["tier"] == samples_by(t for row in ours["runtimes"] for t in row["tiers"])
    periods = run(perf.PERF, "script", "-i", path, "-G", "-F", "period").stdout.split()
    by_time = run(tool(), "-top", "-unit=ns", profile).stdout
    assert "Type: cpu\n" in by_time
    assert f" of {sum(map(int, periods))}ns total" in by_time


def test_a_name_stays_text_and_an_output_that_cannot_be_written_is_refused(daemon, scratch):
    jit, path = daemon.minijit(), scratch / "in"
    with perf.recording(path, jit.pid):
        spin(jit, HOSTILE, 100000)
    jitsym("report", path, "--pprof", scratch / "out")
    assert flat(scratch / "out").most_common(1)[0][0] == 'a"b\\c\\x1b[2J\\xff 𝄞'
    recorded = path.read_bytes()
    for output, says in (
        (path, "being read"),
        (scratch, "Is a directory"),
        ("/absent/x", "No such"),
    ):
        assert says in one_line(jitsym("report", path, "--pprof", output, check=False))
    assert "No space" in jitsym("report", path, "--pprof", "/dev/full", check=False).stderr
    assert path.read_bytes() == recorded
