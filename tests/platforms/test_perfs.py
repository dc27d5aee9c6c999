"""The newest perf, Ubuntu's wrapper, and records that are newer than jitsym."""

import functools
import itertools
import json
import os
import re
import struct

import churn
import debian
import perf
import pytest
import test_v8_lines
from rig import PRIVATE, ROOT, jitsym, one_line, over_usr_lib, run

SERVED = "itt,v8"
SAMPLE, UNDATED = 9, 0xFFFFFFFF << 32
CONTEXT_USER = 2**64 - 512
IP, TID, TIME, CHAIN, PERIOD, RAW, BRANCHES = (1 << n for n in (0, 1, 2, 5, 8, 10, 11))


@functools.cache
def newest():
    root = debian.system("debian-sid-perf", debian.NEWEST, "linux-perf")
    return str(debian.wrapped(root, "/usr/bin/perf"))


@pytest.fixture
def newest_perf(monkeypatch):
    monkeypatch.setattr(perf, "PERF", newest())
    monkeypatch.setenv("PERF", newest())


@pytest.mark.unstable
@pytest.mark.usefixtures("newest_perf")
@pytest.mark.parametrize("options", [(), ("-z",), ("--call-graph", "fp,defer")], ids=str)
def test_the_newest_perf_records_and_reads_what_is_injected(options, daemon, scratch):
    jit = daemon.minijit()
    with perf.recording(scratch / "in", jit.pid, *perf.SAMPLING, *options):
        jit.do("churn 100 8000 1 0")
    if "fp,defer" in options:
        counts = run(perf.PERF, "report", "-i", scratch / "in", "--stats").stdout
        assert int(re.search(r"CALLCHAIN_DEFERRED events: +(\d+)", counts)[1]) > 500
    jitsym("inject", scratch / "in", "-o", scratch / "out")
    churn.assert_right(scratch / "out", rounds=100)
    for path in ("in", "out"):
        stacks = perf.folded(scratch / path, "heavy_")
        assert (
            sum(n for s, n in stacks.items() if s[-2] == f"via_{s[-1]}")
            > 0.95 * stacks.total()
            > 300
        )


@pytest.mark.unstable
@pytest.mark.usefixtures("newest_perf")
def test_the_newest_perf_shows_lines(daemon, scratch):
    test_v8_lines.record(test_v8_lines.start(22), "t.outer(1)", scratch, 100000)
    lines = perf.report(
        scratch / "out", "--dsos", next((scratch / "out.images").glob("*.so")).name, key="srcline"
    )
    assert lines.most_common(1)[0][0] == f"traced.js:{test_v8_lines.HOTTEST_LINE}"


class Recording:
    """One of perf's with a single event, to be changed into one that this machine cannot make."""

    def __init__(self, path):
        self.path, self.data = path, bytearray(path.read_bytes())
        self.attr, _, self.start, self.size = struct.unpack_from("<4Q", self.data, 24)

    def set_attr(self, offset, value):
        struct.pack_into("<Q", self.data, self.attr + offset, value)

    def rewrite(self, change):
        """`change` turns the body of a sample into another."""
        records, at = bytearray(), self.start
        while at < self.start + self.size:
            kind, misc, size = struct.unpack_from("<IHH", self.data, at)
            body = self.data[at + 8 : at + size]
            body = change(body) if kind == SAMPLE else body
            records += struct.pack("<IHH", kind, misc, 8 + len(body)) + body
            at += size
        features = int.from_bytes(self.data[72:104], "little").bit_count()
        for place in range(at, at + 16 * features, 16):
            (offset,) = struct.unpack_from("<Q", self.data, place)
            struct.pack_into("<Q", self.data, place, offset + len(records) - self.size)
        self.data[self.start : at] = records
        struct.pack_into("<Q", self.data, 48, len(records))
        self.path.write_bytes(self.data)


def record(daemon, path, *options):
    """Its only event has IP, TID, TIME, PERIOD and CHAIN, and what the options add."""
    jit = daemon.minijit()
    jit.load(0, 32, "caller")
    jit.load(64, 32, "steady")
    jit.load(128, 32, "first")
    jitsym("sync", "--detail")
    name = "cpu-clock/name=offcpu-time/"
    command = (perf.PERF, "record", "-o", path, "-k", "mono", "-e", name, "-F", 999, *options)
    answers = f"/proc/{os.getpid()}/fd/{jit.process.stdout.fileno()}"
    script = f'for line; do echo "$line" >/proc/{jit.pid}/fd/0; done; head -n $# {answers}'
    work = ("spin 0 64 100000", "spin 0 128 100000", "load 128 32 second", "spin 0 128 100000")
    run(*command, "-p", jit.pid, "--", "sh", "-c", script, "sh", *work)
    return Recording(path)


def test_branch_counters_are_stepped_over_and_an_unknown_field_is_refused(daemon, scratch):
    recording = record(daemon, scratch / "in", "--call-graph", "dwarf,2048")
    before = perf.folded(scratch / "in")
    (types,) = struct.unpack_from("<Q", recording.data, recording.attr + 24)
    recording.set_attr(24, types | BRANCHES)
    recording.set_attr(72, 1 << 19 | 1 << 3)

    def add_branches(body):
        chain = 8 * (types & 0x103CF).bit_count()
        after = chain + 8 + 8 * struct.unpack_from("<Q", body, chain)[0]
        return body[:after] + struct.pack("<9Q", 2, 1, 2, 0, 3, 4, 0, 7, 7) + body[after:]

    recording.rewrite(add_branches)
    assert perf.folded(scratch / "in") == before
    assert any(stack[-2:] == ("caller", "steady") for stack in before)
    recording.set_attr(72, 1 << 40)
    recording.path.write_bytes(recording.data)
    refusal = one_line(jitsym("inject", scratch / "in", "-o", scratch / "out", check=False))
    assert "does not know (branch_sample_type 0x10000000000)" in refusal


@pytest.mark.parametrize("form", ["6.1", pytest.param("7.2", marks=pytest.mark.unstable)])
def test_perfs_summed_up_waits_name_only_code_that_never_changed(
    form, daemon, scratch, monkeypatch
):
    """Debian builds perf without --off-cpu, so such samples are made here, by its source."""
    recording = record(daemon, scratch / "in", "-g")
    assert {"steady", "first", "second"} <= {stack[-1] for stack in perf.folded(scratch / "in")}
    (types,) = struct.unpack_from("<Q", recording.data, recording.attr + 24)
    assert types & ~(1 << 6 | 1 << 16) == IP | TID | TIME | CHAIN | PERIOD
    at_ip = 8 * bool(types & 1 << 16)
    at_period = at_ip + 24 + 8 * bool(types & 1 << 6)

    numbers = itertools.count()

    def undate(body):
        if next(numbers) > 0:  # a real recording has dated samples too
            struct.pack_into("<Q", body, at_ip + 16, UNDATED)
        return body

    def move_into_raw_data(body):
        words = struct.unpack_from(f"<{(len(body) - at_period) // 8 - 2}Q", body, at_period + 16)
        chain = words[words.index(CONTEXT_USER) :]
        raw = body[at_ip + 8 : at_ip + 16] + body[at_period : at_period + 8]
        raw += struct.pack(f"<{len(chain) + 2}Q", len(chain), *chain, 0) + bytes(4)
        body[at_ip : at_ip + 16] = bytes(16)
        return undate(body)[:at_period] + bytes(8) + struct.pack("<I", len(raw)) + raw

    if form == "7.2":
        monkeypatch.setattr(perf, "PERF", newest())
        recording.set_attr(8, 10)  # PERF_COUNT_SW_BPF_OUTPUT
        recording.set_attr(24, types & ~CHAIN | RAW)
    recording.rewrite(undate if form == "6.1" else move_into_raw_data)
    jitsym("inject", scratch / "in", "-o", scratch / "out")
    for names in (
        perf.report(scratch / "out"),
        [stack[-1] for stack in perf.folded(scratch / "out")],
    ):
        assert set(names) & {"steady", "first", "second"} == {"steady"}
    assert json.loads(jitsym("report", scratch / "in", "--json").stdout)["seconds"] < 60


def test_ubuntus_wrapper_is_seen_through(scratch):
    wrapper, real = scratch / "bin/perf", scratch / "upper/linux-tools/6.8.0-1-generic/perf"
    for path in (wrapper, real):
        path.parent.mkdir(parents=True)
    wrapper.write_text("#!/bin/sh\necho 'WARNING: perf not found for kernel' >&2; exit 2\n")
    wrapper.chmod(0o755)
    real.symlink_to(perf.PERF)
    ubuntu = (*over_usr_lib(scratch / "upper"), "env", "-u", "PERF")
    ubuntu += (f"PATH={wrapper.parent}:{os.environ['PATH']}",)
    command = ("-g", "--", PRIVATE / "minijit", "churn 1 50000 1 0", "exit")
    run(*ubuntu, *perf.record_command(scratch / "out", *command))
    assert perf.report(scratch / "out").most_common(1)[0][0] == "heavy_0"
    assert "linux-tools" in run(*ubuntu, ROOT / "scripts/find-tool", "perf").stdout


def test_the_build_says_what_to_do_about_an_old_libbpf(scratch):
    (scratch / "libbpf.pc").write_text(
        "Name: libbpf\nDescription: Ubuntu 22.04's\nVersion: 0.5.0\n"
    )
    variables = os.environ | {"PKG_CONFIG_PATH": str(scratch)}
    result = run("make", "-C", ROOT, f"BUILD={scratch}/build", env=variables, check=False)
    assert result.returncode != 0
    assert "needs libbpf 1.1 or later, and this machine has 0.5.0. Build on" in result.stderr
