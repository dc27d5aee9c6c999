"""What /tmp/perf-PID.map holds, who may read it, and when it goes."""

import itertools
import os
import random
import re
import signal
import stat
from pathlib import Path

import perf
import pytest
from rig import (
    ALICE,
    BOB,
    PRIVATE,
    Child,
    Daemon,
    Minijit,
    as_entries,
    give_next_pid,
    jitsym,
    map_path,
    one_line,
    read_map,
    run,
    status_field,
    symbols,
    wait_for,
)

SERVED = "itt"


def record_ratio(jit, path, heavy="heavy", light="light"):
    for offset, name in ((0, "caller"), (32, heavy), (64, light)):
        jit.load(offset, 32, name)
    with perf.recording(path, jit.pid):
        jit.do("spin", 0, 32, 300000)
        jit.do("spin", 0, 64, 100000)


def test_perf_names_leaves_and_callers(daemon, scratch):
    jit = daemon.minijit()
    record_ratio(jit, scratch / "perf.data")
    daemon.sync()
    perf.assert_three_to_one(perf.report(scratch / "perf.data"), "^heavy$", "^light$")
    stacks = [stack for stack in perf.stacks(scratch / "perf.data") if stack[0].name == "heavy"]
    assert sum(stack[1].name == "caller" for stack in stacks) >= 0.99 * len(stacks)


def test_bpftrace_resolves_names(daemon):
    probe = f"uprobe:{PRIVATE}/minijit:iJIT_NotifyEvent"
    script = probe + '{ printf("%d %s\\n", pid, usym(*uptr((uint64 *)(arg1 + 16)))); }'
    environment = {**os.environ, "BPFTRACE_CACHE_USER_SYMBOLS": "0"}
    tracer = Child("bpftrace", "-q", "-B", "none", "-e", script, env=environment)

    def hit(jit):
        jit.load(64, 32, "seen by bpftrace")
        lines = (tracer.read().split(" ", 1) for _ in itertools.count())
        return next(line for line in lines if line[0] != stale)

    first = daemon.minijit()
    wait_for(lambda: first.load(0, 1, "attached?") and tracer.has_output())
    stale = tracer.read().split()[0]

    # bpftrace looks a process up under its global pid, so find one whose two pids are equal.
    def attempt():
        jit = Minijit()
        global_pid = int(hit(jit)[0])
        give_next_pid(global_pid + 1)
        return jit if global_pid == jit.pid else jit.kill()

    jit = wait_for(attempt)
    daemon.sync()
    assert hit(jit)[1] == "seen by bpftrace"


def test_reused_addresses_hold_their_newest_names(daemon):
    jit = daemon.minijit()
    generator, expected = random.Random(1), []
    for n in range(2000):
        start, size, _ = entry = jit.load(
            generator.randrange(8000), generator.randrange(1, 99), f"fn{n}"
        )
        expected = [e for e in expected if e[0] + e[1] <= start or e[0] >= start + size] + [entry]
        if n % 250 == 0:
            assert daemon.map_of(jit.pid) == sorted(expected)
    assert daemon.map_of(jit.pid) == as_entries(symbols(jit.pid)) == sorted(expected)


def test_new_code_is_appended_and_reuse_replaces_the_file(daemon):
    jit = daemon.minijit()
    jit.load(0, 16, "first")
    daemon.sync()
    inode = map_path(jit.pid).stat().st_ino
    jit.load(16, 16, "second")
    daemon.sync()
    assert map_path(jit.pid).stat().st_ino == inode
    with map_path(jit.pid).open() as reader:
        entry = jit.load(8, 16, "over both")
        assert daemon.map_of(jit.pid) == [entry]
        assert [line.split()[2] for line in reader] == ["first", "second"]


def test_churn_leaves_map_and_memory_bounded(daemon):
    def resident():
        return status_field(daemon.pid, "RssAnon")

    jit, sizes = daemon.minijit(), []
    for round in range(12):
        assert jit.flood(50000, slots=100, prefix=f"r{round}") == daemon.map_of(jit.pid)
        sizes.append(resident())
    # Keeping the last 400,000 symbols would take over 25,000 KiB.
    assert sizes[-1] - sizes[3] < 8000


def test_a_module_of_175000_functions_is_complete(daemon):
    jit = daemon.minijit()
    entries = jit.flood(175000)
    assert daemon.map_of(jit.pid) == as_entries(symbols(jit.pid)) == entries


def test_a_reader_never_sees_a_torn_line_during_a_storm(daemon):
    jit = daemon.minijit()
    jit.flood(1, prefix="storm")
    daemon.sync()
    versions = set()
    for round in itertools.count():
        if round >= 60 and len(versions) > 3:
            break
        assert round < 2000
        jit.send(f"flood {round // 2 * 64000} 2000 2000 storm")
        for _ in range(3):
            entries = read_map(jit.pid)
            assert all(re.fullmatch(r"storm_\d+", name) for _, _, name in entries)
            versions.add(len(entries))
        jit.hear()


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        (b"two\nlines\rhere", r"two\nlines\rhere"),
        (b"bad \xff\xc3 bytes \x1b[2J", r"bad \xff\xc3 bytes \x1b[2J"),
        ("größe 関数 🙂".encode(), "größe 関数 🙂"),
        (b"f", "f"),
        (b"go", "go"),
    ],
    ids=["line-breaks", "invalid", "unicode", "one-byte", "two-bytes"],
)
def test_an_odd_name_is_one_line_that_perf_keeps(name, shown, daemon, scratch):
    jit = daemon.minijit()
    record_ratio(jit, scratch / "perf.data", heavy=name)
    assert [entry[2].rstrip() for entry in daemon.map_of(jit.pid)] == ["caller", shown, "light"]
    assert symbols(jit.pid)[1]["name"] == shown
    names = [stack[0].name.rstrip() for stack in perf.stacks(scratch / "perf.data")]
    assert names.count(shown) > 300


def test_a_long_name_is_whole_and_a_cut_is_marked(daemon):
    jit = daemon.minijit()
    whole = jit.load(0, 16, "List<" * 2000 + " file.cs")
    jit.load(16, 16, b"function " + b"\xff" * 10000 + b" file.js")
    jit.load(32, 16, "function " + "x" * 40000)
    first, escaped, huge = daemon.map_of(jit.pid)
    assert first == whole
    assert re.fullmatch(r"function (\\xff)+\[\.\.\.\](\\xff)+ file\.js", escaped[2])
    assert re.fullmatch(r"function x+\[\.\.\.\]", huge[2])


def test_a_name_on_a_page_that_was_never_touched_is_read_later(daemon, scratch):
    (scratch / "name").write_bytes(b"cold name\0")
    jit = daemon.minijit()
    jit.do("untouched", 1, scratch / "name")
    assert daemon.map_of(jit.pid) == [(jit.area, 32, "cold name")]


def test_root_and_the_owner_get_names_and_a_third_user_nothing(daemon, scratch):
    jit = daemon.minijit(uid=ALICE)
    data = scratch / "perf.data"
    record_ratio(jit, data)
    daemon.sync()
    status = map_path(jit.pid).stat()
    assert (status.st_uid, stat.S_IMODE(status.st_mode)) == (ALICE, 0o600)
    data.chmod(0o644)
    for uid in (None, ALICE):
        assert perf.report(data, "-f", uid=uid)["heavy"] > 300
        assert len(symbols(jit.pid, uid=uid)) == 3
        assert [process["pid"] for process in daemon.status(uid=uid)["processes"]] == [jit.pid]
    assert "heavy" not in perf.report(data, "-f", uid=BOB)
    assert "another user's" in one_line(jitsym("symbols", jit.pid, uid=BOB, check=False))
    assert "another user's" in one_line(jitsym("lookup", jit.pid, "1", uid=BOB, check=False))
    assert daemon.status(uid=BOB)["processes"] == daemon.status(uid=BOB)["files"] == []


def test_the_map_follows_a_change_of_user_and_takes_the_given_mode():
    daemon = Daemon("--map-mode", "0644")
    jit = daemon.minijit()
    entries = jit.flood(3)
    daemon.sync()
    jit.do("setuid", ALICE)
    jit.do("dumpable", 1)
    assert daemon.map_of(jit.pid) == entries
    status = map_path(jit.pid).stat()
    assert (status.st_uid, stat.S_IMODE(status.st_mode)) == (ALICE, 0o644)


@pytest.mark.parametrize("ours_first", [True, False])
def test_the_path_is_yielded_while_another_writer_holds_it(ours_first, daemon):
    jit = daemon.minijit(uid=ALICE)
    if ours_first:
        jit.flood(3)
        daemon.sync()
    script = 'exec 3>"$0"; echo open; while read -r line; do echo "$line" >&3; echo written; done'
    writer = Child("sh", "-c", script, map_path(jit.pid), uid=ALICE)
    assert (writer.read(), writer.ask("1 1 theirs")) == ("open", "written")
    entries = jit.flood(10, prefix="more")
    daemon.sync()
    writer.ask("2 1 theirs too")
    assert map_path(jit.pid).read_text() == "1 1 theirs\n2 1 theirs too\n"
    assert daemon.describe(jit.pid)["map"]["state"] == "yielded"
    assert writer.finish() == 0
    assert daemon.map_of(jit.pid) == entries


def test_a_map_that_the_runtime_wrote_to_its_end_is_kept(daemon):
    jit = daemon.minijit()
    with map_path(jit.pid).open("w") as theirs:
        theirs.write("1 1 theirs\n")
        jit.flood(3)
        daemon.sync()
        jit.finish()
    assert daemon.map_of(jit.pid) == [(1, 1, "theirs")]


@pytest.mark.parametrize("planted", ["symlink", "fifo", "open file", "directory"])
def test_what_another_user_plants_at_the_path_is_replaced_unopened(planted, daemon, scratch):
    jit = daemon.minijit(uid=ALICE)
    victim, path = scratch / "victim", map_path(jit.pid)
    victim.write_text("precious")
    script = {"symlink": f'ln -s {victim} "$0"', "fifo": 'mkfifo "$0"', "open file": 'exec 3>"$0"'}
    script["directory"] = 'mkdir "$0"'
    assert Child("sh", "-c", f"{script[planted]}; echo done; cat", path, uid=BOB).read() == "done"
    assert jit.flood(3) == daemon.map_of(jit.pid)
    assert stat.S_ISREG(path.lstat().st_mode)
    assert path.lstat().st_uid == ALICE
    assert victim.read_text() == "precious"


def test_a_map_that_was_removed_comes_back(daemon):
    jit = daemon.minijit()
    entries = jit.flood(3)
    daemon.sync()
    map_path(jit.pid).unlink()
    assert daemon.map_of(jit.pid) == entries


def test_a_full_tmp_is_reported_keeps_the_last_whole_map_and_heals(daemon, fill):
    jit = daemon.minijit()
    before = jit.flood(10)
    daemon.sync()
    with fill("/tmp"):
        with daemon.paused():  # or the first few lines might still fit
            after = jit.flood(5000)
        assert "No space left" in one_line(jitsym("sync", check=False))
        assert read_map(jit.pid) == before
        assert daemon.describe(jit.pid)["map"]["error"] == "No space left on device"
    wait_for(lambda: read_map(jit.pid) == after)
    assert daemon.log().count("No space left") == 1
    assert not list(Path("/tmp").glob(".jitsymd*"))


def short_process(functions=1):
    jit = Minijit()
    jit.flood(functions)
    jit.finish()
    return jit.pid


def pids_with_maps():
    return sorted(int(path.stem.split("-")[1]) for path in Path("/tmp").glob("perf-*.map"))


def test_maps_of_thousands_of_short_processes_expire_by_count():
    daemon = Daemon("--keep-count", "50")
    running = daemon.minijit()
    running.flood(1)
    map_path(99999).write_text("1 1 not ours\n")
    loop = f'for n in $(seq 2000); do {PRIVATE}/minijit "load 0 16 cron" exit; done'
    run("sh", "-c", loop)
    daemon.sync()
    newest = short_process()
    daemon.sync()
    assert len(pids_with_maps()) == 52
    assert {running.pid, newest, 99999} <= set(pids_with_maps())
    assert daemon.status()["events"] == 2002


def test_maps_expire_by_size_oldest_first():
    daemon = Daemon("--keep-size", "100K")
    daemon.minijit()
    pids = []
    for _ in range(4):
        pids.append(short_process(1800))  # about 40K
        daemon.sync()
    assert pids_with_maps() == pids[2:]


def test_maps_expire_by_age_also_those_of_an_earlier_daemon(daemon):
    running = daemon.minijit()
    running.flood(1)
    earlier = short_process()
    daemon.stop()
    assert pids_with_maps() == [running.pid, earlier]
    daemon = Daemon("--keep-age", "1s")
    running.flood(1)
    short_process()
    daemon.sync()
    wait_for(lambda: pids_with_maps() == [running.pid])


def test_a_process_past_its_memory_limit_is_cut_off_and_others_lose_nothing():
    daemon = Daemon("--process-memory", "1M")
    greedy, modest = daemon.minijit(), Minijit()
    offered, wanted = greedy.flood(50000), modest.flood(100)
    taken = daemon.map_of(greedy.pid)
    assert 1000 < len(taken) < 20000
    assert set(taken) < set(offered)
    assert read_map(modest.pid) == wanted
    assert "limit" in daemon.describe(greedy.pid)["runtimes"][0]["incomplete"]
    assert "--process-memory" in daemon.log()


def test_inherited_symbols_count_against_the_total_once_their_parent_has_gone():
    daemon = Daemon("--total-memory", "16M")
    jit = daemon.minijit()
    parent = jit.pid
    assert jit.flood(150000) == daemon.map_of(parent)
    jit.do("fork")
    os.kill(parent, signal.SIGKILL)
    wait_for(lambda: not daemon.describe(parent))
    modest, greedy = daemon.minijit(), Minijit()
    offered, wanted = greedy.flood(150000), modest.flood(100)
    assert 10000 < len(daemon.map_of(greedy.pid)) < len(offered) / 2
    assert read_map(modest.pid) == wanted


def test_overflow_is_counted_withdraws_doubtful_names_and_spares_the_quiet_process():
    daemon = Daemon("--ring-size", "128K")
    noisy, quiet = daemon.minijit(), Minijit()
    safe = noisy.load(1 << 20, 16, "far from the gap")
    noisy.flood(10, prefix="stale")
    daemon.sync()
    with daemon.paused():
        noisy.flood(10000, slots=10)
        wanted = quiet.flood(5)
    assert daemon.map_of(noisy.pid) == [safe]
    assert read_map(quiet.pid) == wanted
    described = daemon.describe(noisy.pid)
    assert described["events"] + described["dropped"] == 10011
    assert daemon.status()["dropped"] == described["dropped"] > 0
    assert "dropped" in described["runtimes"][0]["incomplete"]
    assert daemon.describe(quiet.pid)["complete"]
    assert noisy.flood(10, prefix="fresh") == daemon.map_of(noisy.pid)[:10]
