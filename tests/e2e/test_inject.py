import os
import pty
import re
import shutil
import struct
import subprocess
from pathlib import Path

import churn
import perf
import pytest
from rig import ALICE, JITSYM, PRIVATE, STATE, Daemon, Minijit, jitsym, one_line, run

SERVED = "itt,hotspot"
ROUNDS = 200
CHURN = f"churn {ROUNDS} 1000 1 0"
DATA = slice(40, 56)  # the header's offset and size of the records


def record(daemon, path, *options, commands=(CHURN,)):
    jit = daemon.minijit()
    with perf.recording(path, jit.pid, *perf.SAMPLING, *options):
        for command in commands:
            jit.do(command)
    return jit


def inject(scratch, *options, **run_options):
    return jitsym("inject", "-i", scratch / "in", "-o", scratch / "out", *options, **run_options)


def refusal(scratch):
    line = one_line(inject(scratch, check=False))
    assert {path.name for path in scratch.iterdir()} <= {"in"}
    return line


@pytest.mark.parametrize("protect", [0, 1], ids=["plain", "mprotect"])
@pytest.mark.parametrize("memory", ["anonymous", "memfd"])
def test_one_reused_address_reads_three_to_one(memory, protect, daemon, scratch):
    commands = ["memfd"] * (memory == "memfd") + [f"churn {ROUNDS} 1000 1 {protect}"]
    jit = record(daemon, scratch / "in", commands=commands)
    assert jit.finish() == 0
    before = (scratch / "in").read_bytes()
    summary = inject(scratch).stderr
    assert (scratch / "in").read_bytes() == before
    churn.assert_right(scratch / "out", rounds=ROUNDS)
    count = len(churn.samples(scratch / "out"))
    assert summary == f"jitsym: itt: named {count} of {count} JIT samples (100.0%)\n"
    assert [path.name for path in scratch.glob("out.images/*.so")] == [f"jitsym-{jit.pid}.so"]


@pytest.mark.parametrize(
    "options",
    [
        "-k mono",
        "-k realtime",
        "-k monotonic_raw",
        "-z -m 8",
        "-e task-clock/call-graph=fp/",
        "--buildid-mmap",
    ],
)
def test_each_kind_of_recording_is_named(options, daemon, scratch):
    record(daemon, scratch / "in", *options.split())
    inject(scratch)
    churn.assert_right(scratch / "out", rounds=ROUNDS)
    assert len(perf.stacks(scratch / "out")) == len(perf.stacks(scratch / "in"))


@pytest.mark.parametrize("options", ["", "-z"])
def test_pipe_mode_goes_from_perf_record_to_perf_report(options, daemon, scratch):
    daemon.minijit()
    sampling = " ".join(perf.SAMPLING)
    source = f"{perf.PERF} record -g {sampling} {options} -o - -- {PRIVATE}/minijit '{CHURN}' exit"
    run(
        "bash",
        "-o",
        "pipefail",
        "-c",
        f"{source} | {JITSYM} inject -i - -o - | cat >out",
        cwd=scratch,
    )
    churn.assert_right(scratch / "out", rounds=ROUNDS)
    with subprocess.Popen(["cat", scratch / "out"], stdout=subprocess.PIPE) as pipe:
        perf.assert_three_to_one(perf.report("-", stdin=pipe.stdout), "^heavy_", "^light_")


def test_a_forked_child_has_its_inherited_names_and_its_own(daemon, scratch):
    jit = daemon.minijit()
    jit.load(0, 32, "caller")
    jit.load(64, 32, "inherited")
    with perf.recording(scratch / "in", jit.pid):
        jit.do("fork")
        child = jit.pid
        jit.do("spin", 0, 64, 150000)
        jit.load(64, 32, "childs")
        jit.do("spin", 0, 64, 150000)
        jit.do("exit")
        jit.do("spin", 0, 64, 150000)
    inject(scratch)

    def turns(pid):
        names = [leaf.name for leaf, _ in churn.samples(scratch / "out", "--pid", pid)]
        return list(dict.fromkeys(name for name in names if name != "caller"))

    assert turns(child) == ["inherited", "childs"]
    assert turns(jit.pid) == ["inherited"]


def test_code_that_had_no_name_yet_does_not_get_a_later_one(daemon, scratch):
    jit = record(daemon, scratch / "in", commands=["spin 0 64 200000"])
    jit.load(64, 32, "later")
    daemon.sync()
    assert perf.report(scratch / "in")["later"] > 200
    assert re.search(r"itt: named 0 of \d{3} ", inject(scratch).stderr)
    assert perf.rightly_named_share(scratch / "out", perf.no_name) == 0


def test_a_process_in_a_container_is_named_while_it_runs(daemon, scratch):
    hide = f"mount -t tmpfs none {scratch} && exec {PRIVATE}/minijit"
    jit = daemon.minijit("unshare", "--pid", "--mount", "--fork", "sh", "-c", hide)
    (process,) = daemon.status()["processes"]
    assert jit.pid == 1
    with perf.recording(scratch / "in", process["pid"]):
        jit.do(CHURN)
    home = {**os.environ, "HOME": str(scratch)}
    inject(scratch, env=home)
    counts = perf.report(scratch / "out", env=home)
    perf.assert_three_to_one(counts, "^heavy_", "^light_")


def test_a_copy_reads_elsewhere_without_the_journal(daemon, scratch):
    record(daemon, scratch / "in").finish()
    inject(scratch)
    daemon.stop()
    shutil.rmtree(STATE / "journal")
    there = scratch / "there"
    there.mkdir()
    run("mv", scratch / "out", scratch / "out.images", there)
    assert perf.rightly_named_share(there / "out", perf.no_name) == 0
    command = (perf.PERF, "--buildid-dir", there / "out.images", "report", "--stdio", "-i")
    assert "via_heavy_7" in run(*command, there / "out").stdout


@pytest.mark.usefixtures("annotating_perf")
def test_annotate_shows_the_instructions(daemon, scratch):
    jit = daemon.minijit()
    jit.do("spin", 0, 64, 1)
    jit.load(64, 11, "loop")
    daemon.sync()
    with perf.recording(scratch / "in", jit.pid):
        jit.do("spin", 0, 64, 200000)
    jit.finish()
    inject(scratch)
    listing = run(perf.PERF, "annotate", "-i", scratch / "out", "--stdio", "loop").stdout
    rows = re.findall(r"^\s+([\d.]+) :\s+[0-9a-f]+:\s+(\w+)", listing, re.MULTILINE)
    assert [name for _, name in rows] == ["push", "mov", "dec", "jne", "pop", "ret"]
    assert float(rows[2][0]) + float(rows[3][0]) > 95


def test_progress_shows_on_a_terminal(daemon, scratch):
    record(daemon, scratch / "in")
    ours, theirs = pty.openpty()
    inject(scratch, capture_output=False, stderr=theirs)
    os.close(theirs)
    assert re.search(
        rb"injecting, 25%.*injecting, 100%.*\r\x1b\[Kjitsym: itt: named", os.read(ours, 65536)
    )
    os.close(ours)


def test_an_unknown_record_passes_through(daemon, scratch):
    daemon.minijit()
    command = (perf.PERF, "record", "-g", *perf.SAMPLING, "-o", "-", "--", PRIVATE / "minijit")
    stream = run(*command, "churn 5 1000 1 0", "exit", text=False).stdout
    unknown = [struct.pack("<IHH", kind, 0, 24) + b"sixteen odd byte" for kind in (60, 200)]
    (scratch / "in").write_bytes(stream + b"".join(unknown))
    inject(scratch)
    assert [(scratch / "out").read_bytes().count(record) for record in unknown] == [1, 1]


def test_bad_input_is_refused_by_its_cause_and_leaves_nothing(daemon, scratch):
    record(daemon, scratch / "in", commands=["churn 20 1000 1 0"])
    whole = (scratch / "in").read_bytes()
    start, size = struct.unpack("<QQ", whole[DATA])
    for content, cause in [
        (whole[: start + size // 2], "truncated"),
        (whole[:-10], "truncated"),
        (whole[:48] + bytes(8) + whole[56:], "was killed"),
        (whole[:start] + bytes(8) + whole[start + 8 :], "damaged"),
        (whole[7::-1] + whole[8:], "byte order"),
        (Path("/bin/sh").read_bytes(), "not a perf.data"),
        (b"", "not a perf.data"),
    ]:
        (scratch / "in").write_bytes(content)
        assert cause in refusal(scratch)
    (scratch / "in").write_bytes(whole)
    (scratch / "in").chmod(0o644)
    assert "sudo" in one_line(inject(scratch, check=False, uid=ALICE))
    same = jitsym("inject", "-i", scratch / "in", "-o", scratch / "in", check=False)
    assert "never changed" in one_line(same, 2)
    (scratch / "in").unlink()
    assert "No such file" in refusal(scratch)


def test_a_recording_from_before_the_journal_is_refused(scratch):
    jit = Minijit()
    with perf.recording(scratch / "in", jit.pid):
        jit.do("churn 20 1000 1 0")
    assert "does not cover" in refusal(scratch)
    Daemon()
    assert "does not cover" in refusal(scratch)


def test_a_journal_of_a_newer_version_is_refused(daemon, scratch):
    record(daemon, scratch / "in", commands=["churn 20 1000 1 0"])
    daemon.stop()
    with (STATE / "journal/00000001").open("r+b") as segment:
        segment.seek(8)
        segment.write(struct.pack("<I", 99))
    assert "format version 99" in refusal(scratch)


def test_images_of_an_earlier_run_stay_and_another_users_directory_is_refused(daemon, scratch):
    record(daemon, scratch / "in")
    inject(scratch)
    (scratch / "out").rename(scratch / "earlier")
    inject(scratch)
    for name in ("earlier", "out"):
        churn.assert_right(scratch / name, rounds=ROUNDS)
    assert len(list(scratch.glob("out.images/.build-id/*/*.d/elf"))) == 2
    os.chown(scratch / "out.images", ALICE, ALICE)
    assert "cannot add to" in one_line(inject(scratch, check=False))


def test_a_library_that_takes_the_place_of_dead_code_does_not_get_its_name(daemon, scratch):
    jit = daemon.minijit()
    jit.load(0, 128, "dead")
    (scratch / "libnew.so").write_bytes(bytes(4096))
    with perf.recording(scratch / "in", jit.pid):
        jit.do("spin 0 64 100000")
        jit.do("overlay", scratch / "libnew.so")
        jit.do("spin 0 64 300000")
    inject(scratch)
    files = perf.report(scratch / "out", key="dso")
    assert files["libnew.so"] > 2 * files[f"jitsym-{jit.pid}.so"] > 0


def test_a_recording_from_before_this_boot_is_refused(daemon, scratch):
    record(daemon, scratch / "in", commands=["churn 20 1000 1 0"])
    os.utime(scratch / "in", (1, 1))
    assert "does not cover" in refusal(scratch)


def test_a_full_disk_leaves_no_half_written_output(daemon, scratch, fill):
    record(daemon, scratch / "in")
    daemon.sync()  # or the daemon would complain too, of a map that it has yet to write
    with fill("/tmp"):
        assert "No space left" in refusal(scratch)


def test_perf_inject_takes_an_exported_jitdump_and_gives_the_same_names(daemon, scratch):
    jit = record(daemon, scratch / "in", "-k", "mono", commands=["churn 100 2000 1 0"])
    jit.finish()
    inject(scratch)
    jitsym("inject", "--jitdump", "-i", scratch / "in", "-o", scratch / "marked")
    dump = scratch / f"marked.images/jit-{jit.pid}.dump"
    dump.unlink()
    jitsym("export", jit.pid, "--format", "jitdump", "-o", dump)
    home = {**os.environ, "HOME": str(scratch)}
    run(perf.PERF, "inject", "--jit", "-i", scratch / "marked", "-o", scratch / "theirs", env=home)

    def names(path):
        return [[frame.name for frame in stack[:2]] for stack in perf.stacks(path, env=home)]

    assert names(scratch / "theirs") == names(scratch / "out")
    perf.assert_three_to_one(perf.report(scratch / "theirs", env=home), "^heavy_", "^light_")
