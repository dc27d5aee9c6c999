import datetime
import re
import shutil
import time

import churn
import java
import perf
import pytest
from rig import (
    ROOT,
    STATE,
    Daemon,
    as_entries,
    give_next_pid,
    jitsym,
    map_path,
    one_line,
    parse_map,
    read_map,
    symbols,
    wait_for,
)

SERVED = "itt,hotspot"
JOURNAL = STATE / "journal"
FIXTURES = sorted((ROOT / "tests/fixtures").glob("journal-*"))


def exported(pid, *options):
    result = jitsym("export", pid, *options)
    return sorted(parse_map(result.stdout)), result.stderr


def size_of(directory):
    return sum(path.stat().st_size for path in directory.iterdir())


def test_at_gives_the_name_of_each_instant_also_after_the_process_has_gone(daemon):
    jit = daemon.minijit()
    moments = []
    for name in ("first", "second", "third"):
        entry = jit.load(0, 32, name)
        now = datetime.datetime.now()
        forms = (f"{time.monotonic():.9f}", now.isoformat(), now.strftime("%F %T.%f"))
        moments += [(entry, form) for form in forms]
    for _ in ("running", "gone"):
        for entry, moment in moments:
            assert as_entries(symbols(jit.pid, "--at", moment)) == [entry]
            assert exported(jit.pid, "--at", moment) == ([entry], "")
            found = jitsym("lookup", jit.pid, "--at", moment, f"{jit.area + 5:x}").stdout
            assert found.endswith(f"\t{entry[2]}+0x5\n")
        jit.finish()
    assert as_entries(symbols(jit.pid)) == exported(jit.pid)[0] == [moments[-1][0]]
    for moment, status, cause in [
        ("-1h", 1, "not cover"),
        ("-0s", 1, "at that time"),
        ("noon", 2, "expected"),
    ]:
        assert cause in one_line(jitsym("symbols", jit.pid, f"--at={moment}", check=False), status)


def test_at_takes_the_times_that_perf_script_prints(daemon, scratch):
    jit = daemon.minijit()
    with perf.recording(scratch / "in", jit.pid):
        jit.do("churn 10 1000 1 0")
    script = (perf.PERF, "script", "-i", scratch / "in", "-F", "time,ip", "-G", "--ns")
    rows = re.findall(r"([\d.]+):\s+([0-9a-f]+)", perf.run(*script).stdout)
    rows = [
        (moment, int(ip, 16) - jit.area) for moment, ip in rows if 32 <= int(ip, 16) - jit.area < 64
    ]
    assert len(rows) > 40
    for moment, offset in rows[:40]:
        found = jitsym("lookup", jit.pid, f"--at=perf:{moment}", f"{jit.area + offset:x}").stdout
        assert ("\tlight_" if offset >= 48 else "\theavy_") in found


def test_holders_of_one_pid_are_kept_apart(daemon):
    first = daemon.minijit()
    old = first.load(0, 32, "old")
    then = f"{time.monotonic():.9f}"
    first.finish()
    daemon.sync()
    give_next_pid(first.pid)
    second = daemon.minijit()
    assert second.pid == first.pid
    new = second.load(64, 32, "new")
    second.finish()
    assert exported(first.pid, "--at", then)[0] == [old]
    assert exported(first.pid)[0] == [new]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_restarted_daemon_carries_on(ending, daemon):
    jit = daemon.minijit()
    entries = jit.flood(5000)
    daemon.sync()
    getattr(daemon, ending)()
    assert (exported(jit.pid)[0], "was cut" in exported(jit.pid)[1]) == (entries, ending == "kill")
    map_path(jit.pid).unlink()
    daemon = Daemon()
    entries.append(jit.load(1 << 20, 32, "afterwards"))
    assert daemon.map_of(jit.pid) == entries
    assert not daemon.describe(jit.pid)["complete"]
    assert exported(jit.pid)[0] == entries


def test_names_for_the_time_between_two_daemons_are_counted_apart(daemon, scratch):
    jvm = java.start(25, "Ratio")
    jvm.ask(400)
    daemon.sync()
    with perf.recording(scratch / "in", jvm.pid):
        jvm.ask(400)
        daemon.stop()
        jvm.ask(400)
        Daemon()
    said = jitsym("inject", "-i", scratch / "in", "-o", scratch / "out").stderr
    assert "the journal misses" in said
    named, inferred = map(int, re.search(r"named (\d+) .* (\d+) of them inferred", said).groups())
    assert 0.4 < inferred / named < 0.6
    perf.assert_three_to_one(perf.report(scratch / "out"), r"Ratio\.heavy", r"Ratio\.light")


def test_samples_from_a_time_of_dropped_events_get_no_name(scratch):
    daemon = Daemon("--ring-size", "128K")
    jit = daemon.minijit()
    jit.load(32, 32, "stale")
    daemon.sync()
    with daemon.paused(), perf.recording(scratch / "in", jit.pid):
        jit.flood(5000, offset=4096)
        jit.do("churn 50 1000 1 0")
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    assert perf.rightly_named_share(scratch / "out", perf.no_name) == 0


def test_a_cut_or_damaged_segment_reads_up_to_its_last_whole_frame(daemon):
    jit = daemon.minijit()
    early = jit.flood(100)
    daemon.sync()
    (segment,) = JOURNAL.iterdir()
    good = segment.stat().st_size
    jit.flood(100, offset=1 << 20)
    daemon.stop()
    whole = segment.read_bytes()
    flipped = whole[: good + 60] + bytes([whole[good + 60] ^ 1]) + whole[good + 61 :]
    for content in (
        whole[:good],
        whole[: good + 3],
        whole[: good + 60],
        flipped,
        whole[:good] + bytes(99),
    ):
        segment.write_bytes(content)
        entries, said = exported(jit.pid)
        assert entries == early
        assert "was cut" in said


def test_a_full_disk_is_reported_and_the_journal_heals(daemon, fill):
    jit = daemon.minijit()
    entries = jit.flood(100)
    daemon.sync()
    with fill(STATE):
        entries += jit.flood(60000, offset=1 << 20)
        assert "cannot write the journal" in one_line(jitsym("sync", check=False))
        assert "No space" in daemon.status()["journal"]["error"]
        assert read_map(jit.pid) == entries
        assert set(entries[:100]) <= set(exported(jit.pid)[0]) < set(entries)
    daemon.sync()
    assert exported(jit.pid)[0] == entries


def test_it_is_bounded_by_size_and_old_segments_are_not_needed(scratch):
    daemon = Daemon("--journal-size", "256K", "--code-size", "64K")
    jit = daemon.minijit()
    lasting = jit.load(1 << 20, 32, "lasting")
    began = f"{time.monotonic():.9f}"
    for turn in range(40):
        entries = jit.flood(5000, offset=4096, slots=50, prefix=f"turn{turn}")
        daemon.sync()
        assert size_of(JOURNAL) < 300 * 1024
        assert size_of(STATE / "code") < 128 * 1024
    assert not (JOURNAL / "00000001").exists()
    assert exported(jit.pid)[0] == [*entries, lasting]
    assert "not cover" in one_line(jitsym("symbols", jit.pid, "--at", began, check=False))


def test_it_is_bounded_by_age_and_a_recording_may_span_segments(scratch):
    daemon = Daemon("--keep-age", "6s")
    jit = daemon.minijit()
    with perf.recording(scratch / "in", jit.pid):
        jit.do("churn 200 2000 1 0")
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    assert len(list(JOURNAL.iterdir())) > 1
    churn.assert_right(scratch / "out", rounds=200)
    wait_for(lambda: daemon.sync() or not (JOURNAL / "00000001").exists())
    assert len(exported(jit.pid)[0]) == 2


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_the_fixture_of_each_version_reads_whole(fixture):
    for line in (fixture / "expected").read_text().split("\n$ jitsym ")[1:]:
        command, expected = line.split("\n", 1)
        assert jitsym("--state-dir", fixture, *command.split()).stdout == expected
    shutil.copytree(fixture / "journal", JOURNAL)
    assert Daemon().log() == "jitsymd: ready\n"
