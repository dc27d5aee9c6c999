"""What is lost is repaired or shown, and no name outlives its proof."""

import mmap
import os
import resource
import shutil
import time

import churn
import mono
import node
import perf
import pytest
from node import EAGER, Node
from rig import (
    ALICE,
    PRIVATE,
    Daemon,
    Minijit,
    breakpoints,
    code_mappings,
    compiled,
    jitsym,
    map_path,
    one_line,
    read_map,
    run,
    symbols,
    wait_for,
)

SERVED = "itt,hotspot,v8,mono"
HEAVY = "void Ratio.heavy(long)"


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_code_that_is_replaced_while_no_daemon_runs_loses_its_old_name(ending, daemon, scratch):
    jit = daemon.minijit()
    jit.load(0, 128, "old")
    daemon.sync()
    getattr(daemon, ending)()
    jit.load(0, 128, "new")
    daemon = Daemon()
    with perf.recording(scratch / "in", jit.pid):
        jit.do("spin 0 64 200000")
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    for recording in ("in", "out"):
        assert perf.rightly_named_share(scratch / recording, perf.no_name) == 0
    assert not daemon.describe(jit.pid)["complete"]


def test_under_a_service_manager_a_restart_loses_no_name(manager):
    daemon = manager.start()
    daemon.minijit()  # the first process of a file is older than its probes
    jit, child = daemon.minijit(), Node(24, *EAGER)
    entries = []
    for turn, ending in enumerate(("stop", "kill", "stop")):
        daemon.sync()
        getattr(daemon, ending)()
        entries += jit.flood(100, offset=turn << 16)
        child.do(f"spinner('brief{turn}')(1), collect().then(collect)")
        daemon = manager.start()
        assert daemon.map_of(jit.pid) == entries
        assert any(f"brief{turn}" in s["name"] for s in symbols(child.pid, "--method", "*"))
        assert all(daemon.describe(target.pid)["complete"] for target in (jit, child))


def test_a_crash_that_loses_events_leaves_a_gap_that_the_next_daemon_knows_of(manager, fill):
    daemon = manager.start("--ring-size=128K")
    jit = daemon.minijit()
    jit.load(1 << 20, 32, "old")
    daemon.sync()
    with fill("/var/lib/jitsymd"):
        # The segment's last page has some room left, and the ring never overflows.
        for turn in range(100):
            jit.flood(100, prefix=os.urandom(40).hex())
            if turn == 50:
                jit.load(1 << 20, 32, "new")
            assert daemon.status()["dropped"] == 0
        assert jitsym("sync", check=False).returncode == 1
        daemon.kill()
    daemon = manager.start("--ring-size=128K")
    assert "had not journalled" in daemon.log()
    assert "old" not in {symbol["name"] for symbol in symbols(jit.pid)}
    assert not daemon.describe(jit.pid)["complete"]


def test_breakpoints_that_a_process_discards_are_put_back_and_its_names_withdrawn(daemon):
    jit = daemon.minijit()
    jit.load(0, 32, "old")
    daemon.sync()
    jit.do("discard")
    assert not breakpoints(jit.pid)
    jit.load(0, 32, "new")
    assert daemon.map_of(jit.pid) == []
    assert "vanished" in daemon.runtime_of(jit.pid)["incomplete"]
    assert [jit.load(64, 32, "later")] == daemon.map_of(jit.pid)


def test_a_rundown_repairs_the_names_of_a_process_that_discarded_its_breakpoints(daemon):
    child = Node(24, *EAGER)
    daemon.sync()
    library = node.library(24)
    (start, end, _), *_ = sorted(code_mappings(child.pid, library), key=lambda m: m[0] - m[1])
    call = f"call (int)madvise({start}, {end - start}, {mmap.MADV_DONTNEED})"
    with daemon.paused():
        run("gdb", "-nx", "-batch", "-readnever", "-p", child.pid, "-ex", call)
        assert not breakpoints(child.pid, library)
        last = child.do("churn(30), kept.at(-1).name")
    assert any(name.startswith(f"JS:^{last} ") for name in daemon.names(child.pid))
    assert breakpoints(child.pid, library)
    assert daemon.describe(child.pid)["complete"]


def test_a_runtime_that_is_first_seen_while_descriptors_have_run_out_is_served(daemon, scratch):
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    used = len(os.listdir(f"/proc/{daemon.pid}/fd"))
    # Some of those may have been open only for a moment, so the first round leaves it none at all.
    for limit in (3, *range(used, used + 6)):
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (limit, limits[1]))
        jit = Minijit(shutil.copy(PRIVATE / "minijit", scratch / f"copy{limit}"))
        time.sleep(0.3)  # the length of the shortage
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
        wait_for(lambda: breakpoints(jit.pid))  # noqa: B023
        daemon.sync()
        assert jit.flood(3) == daemon.map_of(jit.pid)
    assert "Too many open files" in daemon.log()


def test_each_call_that_serves_a_new_process_may_fail_once(scratch):
    def serve(number):
        """Returns the names of a process of a file that the daemon has never seen."""
        program = shutil.copy(mono.executable("6.12"), scratch / f"mono{number}")
        child = mono.start("6.12", command=[program])
        wait_for(lambda: is_served(child.pid))
        mono.do(child, "make later 3")
        wait_for(lambda: is_served(child.pid))
        names = {name for *_, name in read_map(child.pid)}
        child.kill()
        program.unlink()
        return names

    def is_served(pid):
        synced = jitsym("sync", check=False).returncode == 0
        return synced and (daemon.describe(pid) or {}).get("complete")

    (scratch / "switch").write_bytes(bytes(256))
    shim = compiled("fail_calls.c", "libfail.so", "-shared", "-fPIC")
    environment = {**os.environ, "LD_PRELOAD": shim, "FAIL_CALLS": scratch / "switch"}
    daemon, failed = Daemon("--runtime=mono", env=environment), []
    right = {name for name in serve(0) if "later" in name or name.startswith("Warm")}
    assert len(right) > 4
    with (scratch / "switch").open("r+b") as file, mmap.mmap(file.fileno(), 0) as switch:
        while not switch[0]:
            switch[:] = b"\1".ljust(256, b"\0")
            names = serve(len(failed) + 1)
            failed.append(switch[1:].rstrip(b"\0").decode())
            assert right - names == set(), failed[-1]
    assert len(failed) > 20
    for error in ("Too many open files", "Cannot allocate memory", "Input/output error"):
        assert f"{error}; retrying" in daemon.log()


def test_a_runtime_may_be_loaded_and_unloaded_any_number_of_times(daemon):
    jit, entries = daemon.minijit(PRIVATE / "minijit-bare"), []
    for number in range(1100):
        jit.do("dlopen", PRIVATE / "libnotify.so")
        if number % 100 == 0:
            daemon.sync()
        entries.append(jit.load(number * 32, 32, f"function{number}"))
        jit.do("dlclose")
    assert daemon.map_of(jit.pid) == entries


def test_a_process_that_unloads_its_runtime_and_forks_keeps_no_probe_and_holds_nobody_up(scratch):
    def links():
        return run("ls", "-l", f"/proc/{daemon.pid}/fd/", check=False).stdout.count("bpf_link")

    library = compiled(
        "gdb_jit.c", "libgdb_jit.so", "-shared", "-fPIC", "-Wl,--defsym=iJIT_NotifyEvent=main"
    )
    daemon = Daemon("--runtime=gdb")
    before, jit = links(), daemon.minijit(PRIVATE / "minijit-bare", f"dlopen {library}")
    assert breakpoints(jit.pid, library)
    jit.do("dlclose")
    jit.do("forks 3 1")
    wait_for(lambda: daemon.sync() or not daemon.status()["processes"])
    wait_for(lambda: links() == before)


def test_a_user_may_run_any_number_of_copies_one_after_another(daemon, scratch):
    for number in range(70):
        jit = daemon.minijit(shutil.copy(PRIVATE / "minijit", scratch / str(number)), uid=ALICE)
        assert jit.flood(2) == daemon.map_of(jit.pid)
        jit.finish()


def test_a_fork_while_the_ring_is_full_is_shown(scratch):
    daemon = Daemon("--ring-size=128K")
    jit, flooder = daemon.minijit(), Minijit()
    entries = jit.flood(500)
    daemon.sync()
    with daemon.paused():
        flooder.flood(5000)
        flooder.do("forks 2000 0")
        jit.do("fork")
    daemon.sync()
    assert daemon.status()["untracked"]
    entries.append(jit.load(1 << 20, 32, "own"))
    assert daemon.map_of(jit.pid) == entries[-1:]
    assert "fork was not seen" in daemon.runtime_of(jit.pid)["incomplete"]


def test_drops_just_before_an_exec_are_a_gap(scratch):
    daemon = Daemon("--ring-size=128K")
    jit = daemon.minijit()
    jit.load(0, 128, "old")
    daemon.sync()
    with daemon.paused():
        jit.flood(5000, offset=4096)
        jit.load(0, 128, "new")
        then = f"{time.monotonic():.9f}"
        jit.do("exec", PRIVATE / "minijit")
    daemon.sync()
    assert "old" not in {symbol["name"] for symbol in symbols(jit.pid, "--at", then)}
    assert daemon.status()["dropped"] > 0


def test_the_last_events_of_a_process_are_read_before_its_probes_are_swept_up():
    """The first sweep comes after a second. These end around it, while the ring's reader pauses."""
    jits = [Minijit() for _ in range(40)]
    Daemon(*(f"--pid={jit.pid}" for jit in jits), settle=False)  # a sync shortens those pauses
    wait_for(lambda: all(breakpoints(jit.pid) for jit in jits))
    moments = []
    for jit in jits:
        jit.load(0, 32, "last")
        moments.append(f"{time.monotonic():.9f}")
        jit.finish()
        time.sleep(0.03)
    for jit, then in zip(jits, moments, strict=True):
        assert [symbol["name"] for symbol in symbols(jit.pid, "--at", then)] == ["last"]


def test_a_rundown_that_gives_up_under_churn_is_repeated():
    child = Node(24, *EAGER)
    child.do(
        "grow(150), churn(300), globalThis.storm = setInterval(() => (churn(50, false), gc())), 0"
    )
    daemon = Daemon(settle=False)
    wait_for(lambda: daemon.describe(child.pid))
    jitsym("sync", "--timeout=5s", check=False)
    child.do("clearInterval(storm)")
    wait_for(lambda: daemon.describe(child.pid)["complete"])
    kept = child.do("kept.filter((f) => f.name).map((f) => f.name)")
    assert set(kept) <= {name.split()[0].removeprefix("JS:^") for name in daemon.names(child.pid)}


def test_a_process_whose_main_thread_has_exited_is_served():
    jit = Minijit()
    jit.do("leave")
    daemon = Daemon()
    assert jit.flood(3) == daemon.map_of(jit.pid)
    assert jit.finish() == 0
    wait_for(lambda: not daemon.describe(jit.pid))


@pytest.mark.parametrize("fate", ["deleted", "upgraded"])
def test_a_runtime_whose_file_has_gone_is_served(fate, scratch):
    library = shutil.copy(node.library(24), scratch)
    child = Node(24, *EAGER, libnode=library)
    os.unlink(library)
    if fate == "upgraded":
        shutil.copy(node.library(22), library)
    daemon = Daemon()
    last = child.do("churn(30), kept.at(-1).name")
    assert any(name.startswith(f"JS:^{last} ") for name in daemon.names(child.pid))
    assert daemon.describe(child.pid)["complete"]


def test_snapshots_of_one_file_on_btrfs_each_get_probes(daemon, scratch):
    image, mount = scratch / "image", scratch / "mount"
    mount.mkdir()
    run("truncate", "--size=128M", image)
    run("mkfs.btrfs", "-q", image)
    run("mount", "-o", "loop", image, mount)
    try:
        run("btrfs", "subvolume", "create", mount / "0")
        shutil.copy(PRIVATE / "minijit", mount / "0")
        for number in (1, 2):
            run("btrfs", "subvolume", "snapshot", mount / "0", mount / str(number))
        for jit in [daemon.minijit(mount / f"{number}/minijit") for number in range(3)]:
            assert jit.flood(3) == daemon.map_of(jit.pid)
    finally:
        run("umount", "--lazy", mount)


def test_record_gives_the_right_names_in_a_time_namespace(scratch):
    command = perf.record_command(
        scratch / "out", "--", PRIVATE / "minijit", "churn 200 1000 1 0", "exit"
    )
    run("unshare", "--time", "--fork", "--monotonic=100000", "--boottime=7000", *command)
    churn.assert_right(scratch / "out", rounds=200)


@pytest.mark.parametrize("privilege", ["setgid", "file capability", "not dumpable"])
def test_the_addresses_of_a_privileged_process_are_roots(privilege, daemon, scratch):
    program = shutil.copy(PRIVATE / "minijit", scratch)
    if privilege == "setgid":
        os.chmod(program, 0o2755)
    elif privilege == "file capability":
        run("setcap", "cap_net_bind_service=ep", program)
    jit = daemon.minijit(program, uid=ALICE)
    # It stays privileged even if it makes itself dumpable.
    jit.do("dumpable", int(privilege != "not dumpable"))
    assert jit.flood(3) == daemon.map_of(jit.pid)
    assert map_path(jit.pid).stat().st_uid == 0
    assert "another user's" in one_line(jitsym("symbols", jit.pid, uid=ALICE, check=False))
    assert daemon.status(uid=ALICE)["processes"] == []
