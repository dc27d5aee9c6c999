"""Which processes are served, and that the others are left alone."""

import os
import shutil
from pathlib import Path

import perf
import pytest
from rig import ALICE, PRIVATE, Daemon, Minijit, breakpoints, map_path, new_cgroup, run, wait_for

SERVED = "itt,hotspot"
UNSHARE = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")


def only_child(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def assert_only_served(daemon, *served):
    daemon.sync()
    status = daemon.status()
    assert sorted(process["pid"] for process in status["processes"]) == sorted(served)
    assert status["events"] == sum(process["events"] for process in status["processes"])
    assert set(Path("/tmp").glob("perf-*.map")) == {map_path(pid) for pid in served}


@pytest.mark.parametrize("links", [(), ("--perf-links",)], ids=["default", "perf-links"])
def test_pid_serves_the_process_and_its_descendants_and_puts_no_breakpoint_elsewhere(links):
    chosen, other = Minijit(), Minijit()
    parent = chosen.pid
    daemon = Daemon("--pid", parent, *links)
    later = Minijit()
    for jit in (other, later):
        jit.flood(100)
    chosen.do("threads", 2, 5)
    inherited = daemon.map_of(parent)
    chosen.do("fork")
    daemon.sync()
    own = chosen.load(4096, 16, "in the child")
    assert len(inherited) == 10
    assert daemon.map_of(chosen.pid) == [*inherited, own]
    assert_only_served(daemon, parent, chosen.pid)
    assert [bool(breakpoints(pid)) for pid in (parent, other.pid, later.pid)] == [
        True,
        False,
        False,
    ]
    daemon.stop()
    wait_for(lambda: not breakpoints(parent))


@pytest.fixture
def cgroup():
    with new_cgroup() as group:
        (group / "below").mkdir()
        yield group


def test_cgroup_serves_that_cgroup_and_those_below(cgroup):
    daemon = Daemon("--cgroup", cgroup)
    enter = 'echo $$ >"$0"/cgroup.procs && exec "$1"'
    inside = [
        daemon.minijit("sh", "-c", enter, group, PRIVATE / "minijit")
        for group in (cgroup, cgroup / "below")
    ]
    daemon.minijit().flood(100)
    for jit in inside:
        assert jit.flood(3) == daemon.map_of(jit.pid)
    assert_only_served(daemon, *(jit.pid for jit in inside))


def test_files_outside_probe_under_get_no_breakpoint(scratch):
    daemon = Daemon(probe_under=[scratch])
    os.mkdir(f"{scratch}-not")
    near = daemon.minijit(shutil.copy(PRIVATE / "minijit", f"{scratch}-not"))
    inside = daemon.minijit(shutil.copy(PRIVATE / "minijit", scratch))
    for jit in (near, inside):
        jit.flood(3)
    assert_only_served(daemon, inside.pid)
    assert breakpoints(inside.pid)
    assert not breakpoints(near.pid)


def test_runtimes_that_are_not_listed_are_left_alone():
    daemon = Daemon("--runtime", "hotspot")
    jit = daemon.minijit()
    jit.flood(3)
    assert_only_served(daemon)
    assert not breakpoints(jit.pid)


def test_a_process_outside_the_daemons_pid_namespace_leaves_no_event_and_no_file():
    daemon = Daemon(prefix=UNSHARE)
    outside = Minijit()
    inside = daemon.minijit("nsenter", "-t", only_child(daemon.pid), "-p", PRIVATE / "minijit")
    outside.flood(100)
    assert inside.flood(3) == daemon.map_of(inside.pid)
    assert breakpoints(outside.pid)
    assert_only_served(daemon, inside.pid)


@pytest.mark.parametrize(
    "tmp",
    [
        "mount -t tmpfs tmpfs tmp",
        "mount -t tmpfs -o ro tmpfs tmp",
        "rmdir tmp",
        "rmdir tmp; ln -s /tmp tmp",
    ],
    ids=["own", "read-only", "missing", "symlink"],
)
def test_a_nested_container_is_named_through_the_hosts_map_whatever_its_tmp(tmp, daemon, scratch):
    (scratch / "tmp").mkdir()
    sources = [
        path
        for path in (perf.ROOT / "tests/workloads").glob("*.c")
        if path.stem in ("minijit", "notify")
    ]
    run("cc", "-static", "-D_GNU_SOURCE", "-o", scratch / "minijit", *sources)
    script = f"cd {scratch}; {tmp}; exec chroot . /minijit"
    jit = daemon.minijit(*UNSHARE, *UNSHARE, "sh", "-c", script)
    pid = only_child(only_child(jit.process.pid))
    assert jit.pid == 1
    jit.load(32, 32, "nested")
    with perf.recording(scratch / "perf.data", pid):
        jit.do("spin", 0, 32, 200000)
    assert_only_served(daemon, pid)
    assert not list(Path(f"/proc/{pid}/root").glob("**/perf-*.map"))
    assert perf.report(scratch / "perf.data")["nested"] > 200


def test_a_container_map_is_not_written_where_its_user_could_not_write(scratch):
    daemon, guarded = Daemon("--container-maps"), scratch / "guarded"
    guarded.mkdir(0o755)
    script = f"exec 3<{PRIVATE}/minijit && mount --bind {guarded} /tmp && exec /proc/self/fd/3"
    daemon.minijit()  # puts the probes in
    jit = daemon.minijit("unshare", "--map-root-user", "--mount", "sh", "-c", script, uid=ALICE)
    assert jit.flood(3) == daemon.map_of(jit.pid)
    assert list(guarded.iterdir()) == []
