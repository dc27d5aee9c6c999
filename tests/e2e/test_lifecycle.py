"""Discovery, and what fork, exec, exit and pid reuse do to a table."""

import os
import shutil
from pathlib import Path

import pytest
from rig import (
    PRIVATE,
    Child,
    Daemon,
    Minijit,
    as_entries,
    breakpoints,
    give_next_pid,
    map_path,
    read_map,
    symbols,
    wait_for,
)

SERVED = "itt,hotspot"


def start_with_pid(pid, kind, *command):
    """The daemon's new threads take pids too, so this can take some tries."""

    def attempt():
        give_next_pid(pid)
        child = kind(*command)
        return child if child.pid == pid else child.kill()

    return wait_for(attempt)


@pytest.mark.parametrize("links", [(), ("--perf-links",)], ids=["default", "perf-links"])
def test_a_process_older_than_the_daemon_is_found(links):
    jit = Minijit()
    jit.load(0, 16, "too early")
    daemon = Daemon(*links)
    entry = jit.load(16, 48, "in time")
    assert daemon.map_of(jit.pid) == [entry]
    assert not daemon.describe(jit.pid)["complete"]
    assert (daemon.status()["attach"] == "perf_event") >= bool(links)


def test_exec_is_heard_of_without_being_asked(daemon):
    jit = Minijit()
    wait_for(lambda: daemon.describe(jit.pid))
    entry = jit.load(0, 16, "unasked")
    wait_for(map_path(jit.pid).exists)
    assert read_map(jit.pid) == [entry]


def test_a_runtime_that_starts_in_a_storm_of_execs_is_found_and_so_is_one_after_it(scratch):
    daemon = Daemon("--verbose")
    storm = Child("sh", "-c", "while :; do /bin/true; done")
    wait_for(lambda: "polling for new mappings" in daemon.log())
    during = Minijit()
    wait_for(lambda: daemon.describe(during.pid))
    storm.kill()
    # One buffer reads perf's clock, and the others listen.
    wait_for(lambda: Path(f"/proc/{daemon.pid}/maps").read_text().count("[perf_event]") > 1)
    after = Minijit(shutil.copy(PRIVATE / "minijit", scratch))
    wait_for(lambda: daemon.describe(after.pid))


def test_dlopen_is_found_by_content_and_not_by_name(daemon, scratch):
    jit = daemon.minijit(PRIVATE / "minijit-bare")
    assert daemon.describe(jit.pid) is None
    jit.do("dlopen", shutil.copy(PRIVATE / "libnotify.so", scratch / "notes.txt"))
    wait_for(lambda: daemon.describe(jit.pid))
    assert [jit.load(0, 16, "from a library")] == daemon.map_of(jit.pid)


def test_later_processes_are_served_from_their_first_instruction_with_no_new_inspection(daemon):
    daemon.minijit()
    inspected = daemon.status()["inspected"]
    later = [Minijit(PRIVATE / "minijit", f"load 0 16 first_{n}") for n in range(20)]
    daemon.sync()
    for n, jit in enumerate(later):
        assert read_map(jit.pid) == [(jit.area, 16, f"first_{n}")]
        assert daemon.describe(jit.pid)["complete"]
    status = daemon.status()
    assert (status["inspected"], len(status["files"]), status["events"]) == (inspected, 1, 20)


def test_a_forked_child_inherits_the_table_and_then_goes_its_own_way(daemon):
    jit = daemon.minijit()
    parent = jit.pid
    with daemon.paused():
        inherited = jit.flood(5000)
        jit.do("fork")
        child, own = jit.pid, jit.load(0, 32, "only in the child")
        jit.do("fork")
        grandchild = jit.pid
        jit.do("exit")
        jit.do("exit")
        later = jit.load(32, 32, "only in the parent")
    assert daemon.map_of(parent) == [inherited[0], later, *inherited[2:]]
    assert read_map(child) == read_map(grandchild) == [own, *inherited[1:]]


def test_exec_clears_the_table(daemon):
    jit = daemon.minijit()
    jit.flood(10)
    assert len(daemon.map_of(jit.pid)) == 10
    jit.do("exec", PRIVATE / "minijit")
    daemon.sync()
    assert not map_path(jit.pid).exists()
    entry = jit.load(4096, 16, "new image")
    assert daemon.map_of(jit.pid) == as_entries(symbols(jit.pid)) == [entry]


def test_a_map_outlasts_its_process_and_the_daemon(daemon):
    ended, running = daemon.minijit(), Minijit()
    with daemon.paused():
        first, second = ended.flood(100), running.flood(200)
        assert ended.finish() == 0
    daemon.stop()
    assert (read_map(ended.pid), read_map(running.pid)) == (first, second)
    assert not Path("/run/jitsymd/control").exists()
    running.flood(1)


def test_a_reused_pid_loses_the_map_of_its_last_holder(daemon):
    jit = daemon.minijit()
    jit.flood(10)
    jit.finish()
    assert daemon.map_of(jit.pid)
    start_with_pid(jit.pid, Child, "cat")
    wait_for(lambda: not map_path(jit.pid).exists())


def test_no_name_crosses_over_when_a_pid_is_reused_while_work_is_queued(daemon):
    old = daemon.minijit()
    with daemon.paused():
        old.flood(20000, prefix="old")
        old.finish()
        new = start_with_pid(old.pid, Minijit)
        entries = new.flood(10, prefix="new")
    assert daemon.map_of(new.pid) == as_entries(symbols(new.pid)) == entries


def test_a_pid_reused_while_no_daemon_ran_loses_the_old_map(daemon):
    jit = daemon.minijit()
    jit.flood(10)
    jit.finish()
    daemon.stop()
    start_with_pid(jit.pid, Child, "cat")
    assert map_path(jit.pid).exists()
    Daemon()
    assert not map_path(jit.pid).exists()


def test_threads_that_emit_at_once_keep_their_names_apart(daemon):
    jit = daemon.minijit()
    jit.do("threads", 8, 5000)
    expected = [
        (jit.area + (t * 5000 + n) * 32, 32, f"t{t}_{n}") for t in range(8) for n in range(5000)
    ]
    assert daemon.map_of(jit.pid) == expected


def test_a_target_that_dies_at_any_moment_costs_only_itself(daemon, scratch):
    survivor = daemon.minijit()
    for n in range(40):
        copy = shutil.copy(PRIVATE / "minijit", scratch / f"copy{n}")
        Child(copy, f"flood 0 {n * 500 + 1} 100 f", "exit").process.wait()
        os.unlink(copy)
    assert survivor.flood(10) == daemon.map_of(survivor.pid)
    assert [process["pid"] for process in daemon.status()["processes"]] == [survivor.pid]
    wait_for(lambda: len(daemon.status()["files"]) == 1)


def test_a_probed_file_that_is_overwritten_in_place_runs_unharmed(daemon, scratch):
    program = shutil.copy(PRIVATE / "minijit", scratch / "program")
    daemon.minijit(program).finish()
    bare = (PRIVATE / "minijit-bare").read_bytes()
    Path(program).write_bytes(bare)
    jit = daemon.minijit(program)
    assert not breakpoints(jit.pid)
    jit.finish()
    Path(program).write_bytes((PRIVATE / "minijit").read_bytes())
    jit = daemon.minijit(program)
    assert jit.flood(3) == daemon.map_of(jit.pid)


def test_a_probed_file_that_is_replaced_or_deleted_still_serves_its_processes(daemon, scratch):
    program = shutil.copy(PRIVATE / "minijit", scratch / "program")
    old = daemon.minijit(program)
    os.rename(shutil.copy(PRIVATE / "minijit", scratch / "upgrade"), program)
    new = daemon.minijit(program)
    os.unlink(program)
    for jit in (old, new):
        assert jit.flood(3) == daemon.map_of(jit.pid)


def test_a_process_with_thousands_of_mappings_is_found(daemon):
    jit = daemon.minijit(PRIVATE / "minijit", "maps 3000")
    assert [jit.load(0, 32, "found")] == daemon.map_of(jit.pid)
