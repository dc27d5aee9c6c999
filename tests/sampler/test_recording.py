"""What `jitsym record` takes in, and what it says of waits, of the kernel and of losses."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import churn
import java
import perf
import pytest
from rig import JITSYM, PATIENCE, PRIVATE, Child, Daemon, Minijit, jitsym, new_cgroup, run, wait_for

SERVED = "itt,hotspot"
MINIJIT = PRIVATE / "minijit"
CHURN = "churn 200 1000 1 0"
OURS = (f"--probe-under={PRIVATE}", *perf.SAMPLING)
each_way = pytest.mark.parametrize("options", [(), ("-m", "64M")], ids=["sampler", "perf"])


def spin(jit, name):
    jit.load(64, 32, name)
    jit.do("spin 0 64 300000")


def hot_names(path):
    return {name for name, samples in perf.report(path).items() if samples > 50}


def in_cgroup(group):
    return ("sh", "-c", 'echo $$ >"$0"/cgroup.procs && exec "$@"', group)


@each_way
@pytest.mark.parametrize("served", [True, False], ids=["daemon", "alone"])
def test_p_may_be_repeated_and_takes_in_the_children_there_are(served, options, scratch):
    if served:
        Daemon()
    worker = Minijit("sh", "-c", f"sh -c '{MINIJIT}; true'; true")
    other, outsider = Minijit(), Minijit()
    pids = ("-p", worker.process.pid, "-p", other.pid)
    assert worker.pid != worker.process.pid
    with perf.jitsym_recording("-o", scratch / "out", *OURS, *options, *pids):
        for jit, name in ((worker, "worker"), (other, "other"), (outsider, "outsider")):
            spin(jit, name)
    assert hot_names(scratch / "out") == {"worker", "other"}


@each_way
@pytest.mark.parametrize("served", [True, False], ids=["daemon", "alone"])
def test_a_cgroup_has_processes_that_start_end_and_join_meanwhile(served, options, scratch):
    if served:
        Daemon()
    with new_cgroup() as group:
        (group / "below").mkdir()
        early, outsider = Minijit(*in_cgroup(group), MINIJIT), Minijit()
        with perf.jitsym_recording("-o", scratch / "out", *OURS, *options, "--cgroup", group):
            spin(early, "early")
            early.finish()
            spin(outsider, "outsider")
            late = Minijit(*in_cgroup(group / "below"), MINIJIT)
            spin(late, "late")
            late.finish()
    assert hot_names(scratch / "out") == {"early", "late"}
    assert not any(stack[0] == "[cut stack]" for stack in perf.folded(scratch / "out", "late"))


def test_a_process_that_is_moved_into_the_cgroup_has_its_native_names(daemon, scratch):
    with new_cgroup() as group:
        jit = daemon.minijit()
        with perf.jitsym_recording("-o", scratch / "out", *OURS, "--cgroup", group):
            (group / "cgroup.procs").write_text(str(jit.pid))
            spin(jit, "joined")
        assert all("main" in stack for stack in perf.folded(scratch / "out", "joined"))
        assert hot_names(scratch / "out") == {"joined"}


def test_plain_record_needs_no_perf_and_other_options_say_what_perf_lacks(scratch):
    bare = {"env": {**os.environ, "PERF": "absent"}}
    result = perf.jitsym_record(scratch / "out", MINIJIT, CHURN, "exit", **bare)
    churn.assert_right(scratch / "out", rounds=200)
    assert "perf records" not in result.stderr
    result = perf.jitsym_record(scratch / "out", "-s", MINIJIT, CHURN, "exit")
    churn.assert_right(scratch / "out", rounds=200)
    assert re.search("with -s perf records, .*64 KB.* Python", result.stderr)


def test_samples_that_find_no_room_are_counted(daemon, scratch):
    jvm = java.start(21, "-Xint", "Deep")
    command = (JITSYM, "record", "-o", scratch / "out", *perf.SAMPLING, "-p", jvm.pid)
    recorder = Child(*command, stderr=subprocess.STDOUT)
    while "Ctrl-C" not in recorder.read():
        pass
    sampler = int(run("pgrep", "-P", recorder.pid, "sampler").stdout)
    stat = Path(f"/proc/{jvm.pid}/stat")
    before = sum(map(int, stat.read_text().split()[13:15]))
    os.kill(sampler, signal.SIGSTOP)
    for _ in range(4):
        jvm.ask("3000")
    os.kill(sampler, signal.SIGCONT)
    ticks = sum(map(int, stat.read_text().split()[13:15])) - before
    recorder.process.send_signal(signal.SIGINT)
    assert recorder.process.wait(PATIENCE) == 0
    lost = int(re.search(r"(\d+) samples were lost", recorder.process.stdout.read().decode())[1])
    result = jitsym("report", "-i", scratch / "out", "--json")
    assert f"{lost} samples were lost" in result.stderr
    kept = json.loads(result.stdout)["samples"]
    assert lost > kept > 20
    assert lost + kept == pytest.approx(ticks / os.sysconf("SC_CLK_TCK") * 1999, rel=0.25)
    for stack in perf.folded(scratch / "out", "Deep.work("):
        assert sum("Deep.down(" in name for name in stack) == 3000


def waits_by_method(path):
    """The sum of the periods, as stock perf has them."""
    text = run(perf.PERF, "script", "-i", path, "-F", "period,ip,sym", perf.NO_KERNEL).stdout
    found = Counter()
    for sample in text.split("\n\n"):
        if method := re.search(r"Waits\.nap\(.*\n.*Waits\.(\w+)\(.*\n.*Waits\.main\(", sample):
            found[method[1]] += int(sample.split()[0])
    return found


def await_reading(pid):
    """A child that has answered may be preempted before it begins to wait for the next line."""

    def is_reading(task):
        waits = "State:\tS" in (task / "status").read_text()
        return waits and (task / "syscall").read_text().startswith("0 0x0 ")

    wait_for(lambda: any(map(is_reading, Path(f"/proc/{pid}/task").iterdir())))


def test_off_cpu_weighs_each_stack_by_the_time_that_it_waited(daemon, scratch):
    jvm = java.start(21, "Waits")
    with perf.jitsym_recording("-o", scratch / "out", "--off-cpu", "-p", jvm.pid):
        slow, quick = map(int, jvm.ask("10").split())
        await_reading(jvm.pid)
    ours = waits_by_method(scratch / "out")
    assert ours == pytest.approx({"slow": slow, "quick": quick}, rel=0.05)
    text = jitsym("report", "-i", scratch / "out").stdout
    assert re.match(r"Threads waited \d+ times, for \d+\.\d+ s in all", text)
    assert "java.lang.Thread.sleep" in text
    # A wait that has not ended by the end of the recording counts too.
    assert any("FileInputStream.read" in " ".join(s) for s in perf.folded(scratch / "out"))


def test_a_thread_that_is_preempted_does_not_count_as_waiting(daemon, scratch):
    one_cpu = ("taskset", "-c", min(os.sched_getaffinity(0)), MINIJIT)
    jit, rival = daemon.minijit(*one_cpu), daemon.minijit(*one_cpu)
    rival.load(64, 32, "rival")
    rival.send("spin 0 64 100000000")
    with perf.jitsym_recording("-o", scratch / "out", "--off-cpu", "-p", jit.pid):
        spin(jit, "busy")
        await_reading(jit.pid)
    status = Path(f"/proc/{jit.pid}/status").read_text()
    assert int(re.search(r"nonvoluntary_ctxt_switches:\s*(\d+)", status)[1]) > 5
    stacks = perf.folded(scratch / "out")
    assert stacks
    assert not any("busy" in stack for stack in stacks)


def test_a_tracepoint_is_recorded_at_each_event_under_its_java_stack(daemon, scratch):
    if not Path("/sys/kernel/tracing/events").exists():
        run("mount", "-t", "tracefs", "tracefs", "/sys/kernel/tracing")
    jvm = java.start(21, "Waits")
    jvm.ask("1")
    with perf.jitsym_recording("-o", scratch / "out", "-e", "sched:sched_switch", "-p", jvm.pid):
        jvm.ask("10")
    asleep = Counter()
    for stack, count in perf.folded(scratch / "out", kernel=True).items():
        if "Waits.nap(" in " ".join(stack) and any("futex_wait" in name for name in stack):
            asleep["slow" if "Waits.slow(" in " ".join(stack) else "quick"] += count
    assert asleep == {"slow": 10, "quick": 20}
    text = jitsym("report", "-i", scratch / "out").stdout
    assert re.match(r"There were (\d+) events \(\1 samples\)", text)
    assert "java.lang.Thread.sleep" in text.split("Where they come from")[1].split("\n\n")[0]


@each_way
def test_kernel_frames_have_the_names_that_perf_gives(options, scratch):
    copy = ("dd", "if=/dev/urandom", "of=/dev/null", "bs=4k", "count=30000")
    perf.jitsym_record(scratch / "out", *options, "--", *copy)
    address_of = {}
    for line in Path("/proc/kallsyms").read_text().splitlines():
        address_of.setdefault(line.split()[2], line.split()[0])
    theirs = Counter(
        tuple(address_of[f.name] for f in reversed(stack) if f.file == "[kernel.kallsyms]")
        for stack in perf.stacks(scratch / "out", kernel=True)
    )
    ours = Counter()
    for stack, count in perf.folded(scratch / "out", kernel=True).items():
        ours[tuple(address_of[n] for n in stack[len(perf.without_kernel(stack)) :])] += count
    assert theirs.total() - theirs[()] > 100
    # perf names a caller by its return address, which can be the start of the next function.
    assert (ours & theirs).total() >= 0.95 * theirs.total()


@each_way
def test_perf_takes_no_names_from_a_file_that_was_rebuilt_afterwards(options, scratch):
    def build(function):
        loop = "for (volatile int i = 0; i < 3e8; i++);"
        source = f"void {function}(void) {{ {loop} }} int main(void) {{ {function}(); }}"
        run("cc", "-Wl,--build-id", "-x", "c", "-o", scratch / "program", "-", input=source)

    build("before")
    perf.jitsym_record(scratch / "out", *options, "--", scratch / "program")
    assert "before" in hot_names(scratch / "out")
    kernel = run(perf.PERF, "buildid-list", "--kernel").stdout.strip()
    listed = run(perf.PERF, "buildid-list", "-i", scratch / "out").stdout
    assert f"{kernel} [kernel.kallsyms]" in listed
    build("after")
    assert "after" not in perf.report(scratch / "out")


def test_a_containers_own_host_name_does_not_make_it_another_machine(scratch):
    copy = ("dd", "if=/dev/urandom", "of=/dev/null", "bs=4k", "count=10000")
    perf.jitsym_record(scratch / "out", "--", *copy)
    elsewhere = ("unshare", "--uts", "sh", "-c", 'hostname elsewhere && exec "$@"', "sh")
    text = run(*elsewhere, JITSYM, "report", "-i", scratch / "out", "--json").stdout
    rows = json.loads(text)["functions"]
    names = {row["name"] for row in rows if row["runtime"] == "kernel"}
    assert len(names & perf.kernel_functions()) > 1


def test_a_slip_on_the_command_line_is_named_before_anything_runs(scratch):
    jvm = java.start(21, "Waits")
    thread = max(map(int, os.listdir(f"/proc/{jvm.pid}/task")))
    for arguments, cause in [
        (("-p", jvm.pid, os.getpid()), "give -p A,B"),
        (("-p", jvm.pid, "-d", 1), "-- sleep 1"),
        (("-p", thread), f"a thread of process {jvm.pid}"),
        (("-p", ""), "expected process ids"),
        (("-o", scratch, "true"), "is a directory"),
        (("--cgroup", scratch), "expected a cgroup v2 directory"),
        (("--cgroup", "/", "-p", jvm.pid), "either -p or --cgroup"),
    ]:
        result = jitsym("record", *arguments, check=False, cwd=scratch)
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
        assert not list(scratch.iterdir())


def test_the_command_that_finishes_a_recording_can_be_pasted(scratch):
    out = scratch / "it's a name"
    Path(f"{out}.images").touch()
    result = perf.jitsym_record(out, "--", MINIJIT, CHURN, "exit", check=False)
    Path(f"{out}.images").unlink()
    arguments = shlex.split(result.stderr.split("name it with: jitsym ")[1])
    jitsym(*arguments)
    shutil.rmtree(Path(arguments[1]).parent)
    assert any(row.startswith("heavy_") for row in perf.report(out))
