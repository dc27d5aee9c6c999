import random
import resource
import shutil
import signal
import threading
from pathlib import Path

import java
import pytest
import zoo
from rig import (
    ALICE,
    BOB,
    PRIVATE,
    Child,
    Daemon,
    Minijit,
    breakpoints,
    compiled,
    jitsym,
    map_path,
    one_line,
    parse_map,
    read_map,
    run,
    status_field,
    symbols,
    wait_for,
)
from stall import stalling

KINDS = ("cyclic", "tagged", "huge", "unmapped", "mixed")


@pytest.mark.parametrize("runtime", zoo.RUNTIMES)
def test_a_program_that_poses_as_a_runtime_costs_only_itself(runtime, daemon):
    real, file = zoo.start(runtime)
    bystander = daemon.minijit()
    real.process.send_signal(signal.SIGSTOP)  # so that its code stays as it is
    daemon.sync()
    before = symbols(real.pid)
    busy = int(runtime in ("hotspot", "v8", "coreclr", "mono"))
    posers = [
        Child(compiled("impostor.c", "impostor"), file, kind, busy, uid=ALICE) for kind in KINDS
    ]
    for poser in posers:
        poser.read()
    daemon.sync()
    for poser in posers:
        assert int(poser.ask("")) > 0
    entries = bystander.flood(1000)
    assert daemon.map_of(bystander.pid) == entries
    assert all(daemon.describe(poser.pid)["runtimes"] for poser in posers)
    assert symbols(real.pid) == before
    assert daemon.describe(real.pid)["dropped"] == 0
    assert status_field(daemon.pid, "VmHWM") < 512 * 1024


def test_sigkill_at_random_leaves_maps_and_journal_readable_and_targets_unharmed():
    jvm, jit = java.start(17, "-Xcomp", "-XX:TieredStopAtLevel=1", "Ratio"), Minijit()
    chance, busy = random.Random(1), True

    def churn():
        while busy:
            jit.flood(500, slots=100)
            jit.do("spin 8192 8224 2000")

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for _ in range(12):
            daemon = Daemon("--runtime=itt,hotspot", "--journal-size=1M", settle=False)
            # The journal has some names from here on, whatever the kill cuts off.
            wait_for(lambda: jitsym("export", jit.pid, check=False).stdout)
            jit_events = daemon.status()["events"] + chance.randrange(30000)
            wait_for(lambda: daemon.status()["events"] >= jit_events)  # noqa: B023
            daemon.process.send_signal(signal.SIGKILL)
            daemon.process.wait()
            assert "cannot" not in daemon.log()
            for pid in (jvm.pid, jit.pid):
                if map_path(pid).exists():
                    read_map(pid)
            exported = parse_map(jitsym("export", jit.pid).stdout)
            assert exported
            for start, _, name in exported:
                assert (start - jit.area) // 32 == int(name.removeprefix("f_")) % 100
    finally:
        busy = False
        thread.join()
    daemon = Daemon()
    assert jvm.ask(40) == "done"
    assert "void Ratio.heavy(long)" in {name for *_, name in daemon.map_of(jvm.pid)}
    entries = jit.flood(100)
    assert daemon.map_of(jit.pid) == entries
    assert (jvm.finish(), jit.finish()) == (0, 0)


def test_a_daemon_that_runs_out_of_descriptors_says_so_and_heals(daemon):
    early = daemon.minijit()
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    jvm = java.start(17, "Ratio")
    jvm.ask(200)
    entries = early.flood(1000)
    wait_for(lambda: "Too many open files" in daemon.log())
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
    wait_for(lambda: jitsym("sync", check=False).returncode == 0 and map_path(jvm.pid).exists())
    assert daemon.map_of(early.pid) == entries
    assert "void Ratio.heavy(long)" in {name for *_, name in daemon.map_of(jvm.pid)}
    assert sorted(parse_map(jitsym("export", early.pid).stdout)) == entries


def test_a_process_whose_events_take_too_long_to_decode_is_cut_off(daemon, scratch):
    (scratch / "name").write_bytes(b"cold name\0")
    slow, bystander = daemon.minijit(), daemon.minijit()
    slow.do("maps 1000")  # which have to be read for each such name
    with daemon.paused():
        slow.do("untouched", 150000, scratch / "name")
        parent = slow.pid
        slow.do("fork")
    entries = bystander.flood(1000)
    assert daemon.map_of(bystander.pid) == entries
    assert daemon.describe(bystander.pid)["complete"]
    assert daemon.describe(parent)["dropped"] > 0
    for pid in (parent, slow.pid):
        (runtime,) = daemon.describe(pid)["runtimes"]
        assert "faster than they could be decoded" in runtime["incomplete"]
    entry = slow.load(64, 32, "later")
    assert daemon.map_of(slow.pid) == [entry]


def test_memory_that_cannot_be_read_holds_up_only_its_user_and_within_bounds(daemon, scratch):
    stuck, bystander = [daemon.minijit(uid=ALICE) for _ in range(4)], daemon.minijit(uid=BOB)
    with stalling(scratch / "fuse") as reads:
        for jit in stuck:
            jit.do("untouched", 1, scratch / f"fuse/{jit.pid}")
        wait_for(lambda: len(reads) == len(stuck))
        assert f"pid {stuck[0].pid}" in one_line(jitsym("sync", "--timeout=2s", check=False))
        script = f"for i in $(seq 4500); do {PRIVATE}/minijit 'load 0 32 brief' exit; done"
        run("sh", "-c", script, uid=ALICE)
        wait_for(lambda: f"user {ALICE}: too many processes" in daemon.log())
        late = Minijit(uid=ALICE)
        late.load(0, 32, "lost")
        entries = bystander.flood(100)
        wait_for(lambda: map_path(bystander.pid).exists() and read_map(bystander.pid) == entries)
    for jit in stuck:
        assert daemon.map_of(jit.pid) == [(jit.area, 32, "late name")]
    entry = late.load(64, 32, "later")
    assert daemon.map_of(late.pid) == [entry]
    assert not daemon.describe(late.pid)["complete"]
    assert daemon.describe(bystander.pid)["complete"]


def test_a_user_at_the_limit_of_probed_files_denies_no_file_to_others(daemon, scratch):
    copies = [shutil.copy(PRIVATE / "minijit", scratch / f"copy{n}") for n in range(65)]
    for copy in copies[:-1]:
        Minijit(copy, uid=ALICE)
    daemon.sync()
    refused = daemon.minijit(copies[-1], uid=ALICE)
    assert "limit of 64" in daemon.describe(refused.pid)["runtimes"][0]["reason"]
    assert copies[-1] not in {fd.readlink() for fd in Path(f"/proc/{daemon.pid}/fd").iterdir()}
    other = daemon.minijit(copies[-1], uid=BOB)
    assert other.flood(10) == daemon.map_of(other.pid)


def test_a_runtime_that_is_open_for_writing_is_reported_and_probed_once_closed(daemon, scratch):
    library = shutil.copy(PRIVATE / "libnotify.so", scratch / "libbusy.so")
    with library.open("ab"):
        jit = Minijit(PRIVATE / "minijit-bare", f"dlopen {library}")
        wait_for(lambda: "libbusy.so: it is open for writing" in daemon.log())
        assert (
            "open for writing"
            in wait_for(lambda: daemon.describe(jit.pid))["runtimes"][0]["incomplete"]
        )
    wait_for(lambda: breakpoints(jit.pid, library))
    daemon.sync()
    assert jit.flood(10) == daemon.map_of(jit.pid)
