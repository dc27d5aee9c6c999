"""What a release wrote stays readable, and its outputs keep their members. See tests/fixtures."""

import json
import re

import perf
import pytest
from rig import ROOT, jitsym
from samples import live_outputs, members

each_release = pytest.mark.parametrize(
    "release", sorted((ROOT / "tests/fixtures").glob("release-*")), ids=lambda path: path.name
)


def assert_keeps_members(now, released):
    ours = members(now)
    for name, types in members(released).items():
        assert name in ours
        assert not types or not ours[name] or types == ours[name], name


def of_jit_code(report):
    """Native names come from this machine's files, which are not those of the recording."""
    rows = {key: value for key, value in report.items() if isinstance(value, list)}
    for key, value in rows.items():
        kept = (row for row in value if row["runtime"] != "native")
        rows[key] = sorted(kept, key=lambda row: (row["name"], row["runtime"]))
    return report | rows


def restricted(now, released):
    """Without the members that were added since."""
    if isinstance(released, dict):
        return {key: restricted(now[key], value) for key, value in released.items()}
    if isinstance(released, list):
        return [restricted(a, b) for a, b in zip(now, released, strict=True)]
    return now


@each_release
def test_a_running_daemon_keeps_each_json_member_and_metric(release):
    def metrics(text):
        return set(re.findall(r"^# TYPE .*|^\w+\{\w+=", text, re.MULTILINE))

    for name, text in live_outputs().items():
        released = (release / name).read_text()
        if name.endswith(".json"):
            assert_keeps_members(json.loads(text), json.loads(released))
        else:
            assert metrics(text) >= metrics(released) > set()


@each_release
@pytest.mark.parametrize("name", ["java", "python", "diff"])
def test_an_injected_recording_gives_the_same_report(release, name):
    inputs = ("java.data", "--diff", "python.data") if name == "diff" else (f"{name}.data",)
    now = json.loads(jitsym("report", "--json", "-i", *inputs, cwd=release).stdout)
    released = of_jit_code(json.loads((release / f"report-{name}.json").read_text()))
    assert released["jit"]["samples"] > 100
    assert restricted(of_jit_code(now), released) == released


@each_release
def test_stock_perf_still_reads_an_injected_recording(release):
    options = ("--buildid-dir", "java.data.images", "report", "-i", "java.data", "--stdio")
    assert "void Ratio.heavy(long)" in perf.run(perf.PERF, *options, cwd=release).stdout
