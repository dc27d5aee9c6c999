import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import churn
import java
import perf
import pytest
from rig import (
    ALICE,
    PATIENCE,
    PRIVATE,
    Child,
    Daemon,
    Minijit,
    breakpoints,
    jitsym,
    map_path,
    parse_map,
    run,
    wait_for,
)

MINIJIT = PRIVATE / "minijit"
OWN_MAP = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:-MethodFlushing")
CHURN = "churn 200 1000 1 0"


def rightly_named_share(path, version):
    """By the map that the JVM wrote at its exit. With OWN_MAP it frees no code before that."""
    own = parse_map(map_path(perf.jit_leaves(path)[0].pid).read_text())
    low, high = min(own)[0], sum(max(own)[:2])
    listed = perf.names_by_address(own)
    library = java.tool(version, "../lib/server/libjvm.so").read_bytes()

    def judge(leaf):
        """The map has one name for a blob of routines. Their own are among the JVM's strings."""
        names = listed(leaf)
        is_blob = any(re.match(r"StubRoutines|MethodHandles|\w+[_ ]stub$", name) for name in names)
        return {leaf.name} if is_blob and leaf.name.encode() + b"\0" in library else names

    # An interpreted method has an address outside the code cache, of which the map says nothing.
    return perf.rightly_named_share(path, judge, lambda leaf: low <= leaf.address < high)


def leftovers(scratch):
    return {path.name for path in scratch.iterdir()}, list(Path("/tmp").glob("jitsym-*"))


@pytest.mark.parametrize("served", ["by itself", "by the daemon"])
def test_nothing_is_missed_from_the_first_instruction(served, scratch):
    if served == "by the daemon":
        Daemon()
    result = perf.jitsym_record(scratch / "out", "--", MINIJIT, CHURN, "exit 7", check=False)
    assert result.returncode == 7, result.stderr
    assert "(100.0%)" in result.stderr, result.stderr
    churn.assert_right(scratch / "out", rounds=200)
    assert leftovers(scratch) == ({"out", "out.images"}, [])


def test_by_itself_it_leaves_other_processes_without_a_breakpoint(scratch):
    other = Minijit()
    recorded = Minijit(*perf.record_command(scratch / "out", "--", MINIJIT))
    assert not breakpoints(other.pid)
    assert breakpoints(recorded.pid)
    recorded.load(0, 32, "recorded")
    assert recorded.finish() == 0
    assert not list(Path("/tmp").glob("perf-*.map"))


def test_ctrl_c_ends_it_with_a_good_file(scratch):
    jit = Minijit(*perf.record_command(scratch / "out", "--", MINIJIT))
    jit.do(CHURN)
    os.killpg(jit.process.pid, signal.SIGINT)
    assert jit.process.wait(PATIENCE) == 128 + signal.SIGINT
    churn.assert_right(scratch / "out", rounds=200)
    assert leftovers(scratch) == ({"out", "out.images"}, [])


@pytest.mark.parametrize("ending", ["interrupt", "exit"])
def test_a_running_jvm_is_recorded_by_its_pid(ending, scratch):
    jvm = java.start(25, *OWN_MAP, "Ratio", uid=ALICE)
    jvm.ask(200)
    command = perf.record_command(scratch / "out", "-p", jvm.pid)
    recorder = Child(*command, stderr=subprocess.STDOUT)
    wait_for(lambda: "recording" in recorder.read())
    jvm.ask(800)
    if ending == "interrupt":
        recorder.process.send_signal(signal.SIGINT)
    else:
        jvm.finish()
    assert recorder.process.wait(PATIENCE) == 0
    assert ending == "exit" or jvm.ask(40) == "done"
    assert ending == "exit" or jvm.finish() == 0
    assert rightly_named_share(scratch / "out", 25) >= 0.99
    perf.assert_three_to_one(perf.report(scratch / "out"), r"Ratio\.heavy", r"Ratio\.light")


def test_descendants_are_served(scratch):
    script = (
        f"echo 800 | {java.tool(17, 'java')} {' '.join(OWN_MAP)} -cp {java.classes()} Ratio; true"
    )
    perf.jitsym_record(scratch / "out", "--", "sh", "-c", script)
    assert rightly_named_share(scratch / "out", 17) >= 0.99


def test_each_failure_is_named_and_the_command_does_not_run(scratch):
    out, touch = scratch / "out", ("--", "touch", scratch / "ran")
    for arguments, options, status, cause in [
        ((), {}, 2, "give -p PID"),
        (("-p", 4000000), {}, 1, "no such process"),
        (("--no-such-option", *touch), {}, 1, "perf record did not start"),
        (("-g", *touch), {"env": {**os.environ, "PERF": "absent"}}, 1, "cannot run perf"),
        (touch, {"uid": ALICE}, 1, "sudo"),
    ]:
        result = perf.jitsym_record(out, *arguments, check=False, **options)
        assert (result.returncode, cause in result.stderr) == (status, True), result.stderr
        assert leftovers(scratch) == (set(), [])
    result = jitsym("record", "-o", out, f"--probe-under={PRIVATE}", "--", "absent", check=False)
    assert (result.returncode, "cannot run absent" in result.stderr) == (127, True)
    assert leftovers(scratch) == (set(), [])


def test_the_recording_before_is_kept_with_its_names(scratch):
    for rounds in (200, 1):
        perf.jitsym_record(scratch / "out", "--", MINIJIT, f"churn {rounds} 1000 1 0", "exit")
    churn.assert_right(scratch / "out.old", rounds=200)


def test_what_cannot_be_injected_is_kept_and_the_given_command_names_it(scratch):
    (scratch / "out.images").touch()
    result = perf.jitsym_record(scratch / "out", "--", MINIJIT, CHURN, "exit", check=False)
    assert result.returncode == 1
    (scratch / "out.images").unlink()
    arguments = result.stderr.split("name it with: jitsym ")[1].split()
    jitsym(*arguments)
    shutil.rmtree(Path(arguments[1]).parent)
    churn.assert_right(scratch / "out", rounds=200)


def test_it_takes_a_command_line_as_people_give_it_to_perf(daemon, scratch):
    jit = daemon.minijit()
    jit.load(64, 32, "hot")
    jit.send("spin 0 64 100000000")
    jitsym("record", *perf.SAMPLING, "-go", "out", "-gp", jit.pid, "sleep", 0.5, cwd=scratch)
    assert perf.report(scratch / "out").most_common(1)[0][0] == "hot"
    assert leftovers(scratch) == ({"out", "out.images"}, [])


def test_a_rate_that_the_kernel_does_not_allow_is_lowered(scratch):
    """The real setting is the whole machine's, so another file is put in its place."""
    (scratch / "limit").write_text("250\n")
    mount = 'mount --bind "$0" /proc/sys/kernel/perf_event_max_sample_rate && exec "$@"'
    command = perf.record_command(scratch / "out", "--", MINIJIT, "churn 1 100000 1 0", "exit")
    result = run("unshare", "--mount", "sh", "-c", mount, scratch / "limit", *command)
    assert "sampling at 250 Hz" in result.stderr
    assert "sample_freq }: 250," in run(perf.PERF, "evlist", "-v", "-i", scratch / "out").stdout


def test_under_nohup_a_hangup_ends_nothing(scratch):
    jit = Minijit("nohup", *perf.record_command(scratch / "out", "--", MINIJIT))
    os.killpg(jit.process.pid, signal.SIGHUP)
    jit.do(CHURN)
    assert jit.finish() == 0
    churn.assert_right(scratch / "out", rounds=200)


@pytest.mark.parametrize("options", [(), ("-g", "-m8")], ids=["sampler", "perf"])
def test_a_full_disk_ends_the_recording_and_not_the_service(options, scratch):
    disk = scratch / "disk"
    disk.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=128K", "tmpfs", disk)
    try:
        with (scratch / "said").open("w") as said:
            jit = Minijit(*perf.record_command(disk / "out", *options, "--", MINIJIT), stderr=said)
        jit.do("churn 1000 1000 1 0")
        wait_for(lambda: "runs on" in (scratch / "said").read_text())
        jit.do("churn 1 1000 1 0")
        assert jit.finish() == 1
        run("mount", "-o", "remount,size=64M", disk)
        arguments = (
            (scratch / "said").read_text().split("name it with: jitsym ")[1].split("\n")[0].split()
        )
        jitsym(*arguments)
        shutil.rmtree(Path(arguments[1]).parent)
        churn.assert_right(disk / "out", rounds=20)
    finally:
        run("umount", "--lazy", disk)


@pytest.mark.parametrize("victim", ["perf", "sampler", "jitsym"])
def test_the_service_outlives_the_death_of_the_recorder_or_of_the_daemon(victim, scratch):
    arguments = (*["-g"] * (victim == "perf"), "--", MINIJIT)
    with (scratch / "said").open("w") as said:
        jit = Minijit(*perf.record_command(scratch / "out", *arguments), stderr=said)
    os.kill(int(run("pgrep", "-P", jit.process.pid, "^" + victim).stdout), signal.SIGKILL)
    jit.do(CHURN)
    if victim != "jitsym":
        wait_for(lambda: "runs on" in (scratch / "said").read_text())
    jit.do("churn 1 1000 1 0")
    assert jit.finish() in (0, 1)
    for directory in Path("/tmp").glob("jitsym-*"):
        shutil.rmtree(directory)
