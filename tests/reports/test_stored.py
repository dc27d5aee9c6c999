"""Recordings that are kept: pruning their images, and telling those from elsewhere."""

import os
import re
import shutil
import struct

import perf
import pytest
from reporting import described, samples_by, spin
from rig import PRIVATE, STATE, jitsym, one_line, run

SERVED = "itt"
CLOCK_DATA = 29  # the number of that feature of a perf.data


def record(path, name):
    perf.jitsym_record(
        path,
        "--",
        PRIVATE / "minijit",
        "load 0 32 caller",
        f"load 64 32 {name}",
        "spin 0 64 50000",
        "exit",
    )


def hottest(path):
    return described(path)["functions"][0]["name"]


def test_pruning_keeps_what_any_recording_beside_the_images_needs(scratch):
    path, images = scratch / "perf.data", scratch / "perf.data.images"
    record(path, "renamed")
    path.rename(scratch / "kept for later")
    for name in ("gone", "older", "newest"):
        record(path, name)
    (images / "notes.txt").write_text("someone's")
    before = set(images.glob("*.so"))
    listed = jitsym("prune", "--dry-run", cwd=scratch).stdout
    assert set(images.glob("*.so")) == before

    (scratch / "unfinished").write_bytes(path.read_bytes()[:2000])
    assert "unfinished" in one_line(jitsym("prune", path, check=False))
    (scratch / "unfinished").unlink()
    assert jitsym("prune", "perf.data.images/", cwd=scratch).stdout == listed
    assert before - set(images.glob("*.so")) == {scratch / listed.strip()}
    assert len(before) - 1 == len(list(images.glob(".build-id/*/*.d"))) == 3
    assert all(link.exists() for link in images.rglob("*"))
    for file, name in (("kept for later", "renamed"), ("perf.data.old", "older"), (path, "newest")):
        assert perf.report(scratch / file).most_common(1)[0][0] == hottest(scratch / file) == name

    for old, new in (("perf.data", "moved"), ("perf.data.images", "moved.images")):
        (scratch / old).rename(scratch / new)
    assert len(jitsym("prune", scratch / "moved").stdout.splitlines()) == 2
    assert hottest(scratch / "moved") == "newest"
    assert (scratch / "moved.images/notes.txt").exists()


def move_boot(path, seconds):
    """As if the recording's machine had been started so much earlier."""
    data = bytearray(path.read_bytes())
    start, size, _, _, features = struct.unpack_from("<5Q", data, 40)
    index = (features & ((1 << CLOCK_DATA) - 1)).bit_count()
    (offset,) = struct.unpack_from("<Q", data, start + size + 16 * index)
    (date,) = struct.unpack_from("<Q", data, offset + 8)
    struct.pack_into("<Q", data, offset + 8, date - int(seconds * 1e9))
    path.write_bytes(data)


def rename_host(path):
    name = os.uname().nodename.encode()
    padded = name + bytes(64 - len(name))
    path.write_bytes(path.read_bytes().replace(padded, b"web-7".ljust(64, b"\0")))


@pytest.fixture
def raw(request, daemon, scratch):
    jit = daemon.minijit()
    with perf.recording(scratch / "in", jit.pid, *perf.SAMPLING, *request.param):
        spin(jit, "hot", 100000)
        jit.flood(50000, offset=4096)
    return scratch / "in"


def refusal(path):
    assert "does not cover" in one_line(jitsym("report", path, check=False))
    return one_line(jitsym("inject", path, "-o", f"{path}.out", check=False))


@pytest.mark.parametrize("raw", [("-k", "mono")], indirect=True)
def test_a_recording_whose_clock_is_of_another_boot_gets_no_names(raw, scratch):
    """Its pids, times and addresses are all in the journal here."""
    other = shutil.copy(raw, scratch / "other")
    move_boot(other, 3)
    assert "another boot" in refusal(other)
    # A container has another host name, and the same clock. A machine beside this one has not.
    rename_host(raw)
    assert "hot" in samples_by(described(raw)["functions"])
    move_boot(raw, 0.5)
    assert "another machine (web-7)" in refusal(raw)


@pytest.mark.parametrize("raw", [()], indirect=True)
def test_another_machines_recording_gets_no_name_of_a_file_or_of_the_kernel(raw, scratch):
    named = scratch / "named"
    jitsym("inject", raw, "-o", named)
    here = described(named)["functions"]
    text = run("grep", "-m1", " T _text$", "/proc/kallsyms").stdout.split()[0]
    for path in (raw, named):
        rename_host(path)
        # Its kernel has chosen another address.
        ours, theirs = (struct.pack("<Q", int(text, 16) + n) for n in (0, 1 << 21))
        path.write_bytes(path.read_bytes().replace(ours, theirs))
    assert "another machine (web-7)" in refusal(raw)
    assert "another machine (web-7)" in jitsym("report", named).stderr
    same_builds = described(named)["functions"]
    for line in run(perf.PERF, "buildid-list", "-i", named).stdout.splitlines():
        if (found := re.match(r"(\w{40}) /", line)) and ".images/" not in line:
            ours = bytes.fromhex(found[1])
            named.write_bytes(named.read_bytes().replace(ours, ours[::-1]))
    there = described(named)["functions"]

    def names(rows, *runtimes):
        return {row["name"] for row in rows if row["runtime"] in runtimes}

    assert names(here, "itt") == names(there, "itt") >= {"hot"}
    assert any(not name.startswith("[") for name in names(here, "native"))
    assert any(not name.startswith("[") for name in names(same_builds, "native"))
    assert all(name.startswith("[") for name in names(there, "native", "kernel"))


@pytest.mark.parametrize("raw", [()], indirect=True)
def test_another_architectures_recording_is_read_if_injected_and_else_refused_by_name(raw, scratch):
    named = scratch / "named"
    jitsym("inject", raw, "-o", named)
    for path in (raw, named):
        path.write_bytes(path.read_bytes().replace(b"@\0\0\0x86_64\0\0", b"@\0\0\0aarch64\0"))
    assert "recorded on aarch64, and this is x86_64" in one_line(jitsym("report", raw, check=False))
    assert "hot" in {row["name"] for row in described(named)["functions"]}


@pytest.mark.parametrize("raw", [()], indirect=True)
def test_another_architectures_journal_is_refused_by_name(raw, scratch):
    state = scratch / "state"
    for segment in shutil.copytree(STATE / "journal", state / "journal").iterdir():
        with segment.open("r+b") as file:
            os.pwrite(file.fileno(), struct.pack("<H", 183), 14)
    result = jitsym("--state-dir", state, "inject", raw, "-o", scratch / "out", check=False)
    assert (result.returncode, "written on arm64" in result.stderr) == (1, True)
