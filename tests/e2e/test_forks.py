"""Forks share their parent's names, in memory, in the journal and under the limits."""

import threading
from pathlib import Path

import pytest
from rig import (
    JITSYM,
    STATE,
    Daemon,
    jitsym,
    map_path,
    parse_map,
    read_map,
    run,
    status_field,
    wait_for,
)

SERVED = "itt"
SYMBOLS = 100_000


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def peak_kib(*arguments):
    return int(run("time", "-f%M", JITSYM, *arguments).stderr.split()[-1])


@pytest.mark.parametrize("managed", [True, False], ids=["with a service manager", "alone"])
def test_idle_forks_share_their_names_across_restarts(managed, manager):
    start = manager.start if managed else Daemon
    options = ("--total-memory=64M", "--no-maps", "--ring-size=16M")
    daemon = start(*options)
    parent, unrelated = daemon.minijit(), daemon.minijit()
    entries, own = parent.flood(SYMBOLS), unrelated.load(0, 32, "unrelated")
    daemon.sync()
    alone, disk = (
        status_field(daemon.pid, "RssAnon"),
        sum(p.stat().st_size for p in STATE.glob("journal/*")),
    )
    lookup = ("lookup", unrelated.pid, "--at=-0s", f"{own[0]:x}")
    reader = peak_kib(*lookup)
    parent.do("forks 100 1")
    for _ in range(3):
        daemon.sync()
        assert status_field(daemon.pid, "RssAnon") <= 2 * alone
        daemon.stop()
        daemon = start(*options)
    assert max(p.stat().st_size for p in STATE.glob("journal/*")) <= 2 * disk
    assert peak_kib(*lookup) <= 1.5 * reader
    assert sorted(parse_map(jitsym("export", children(parent.pid)[-1]).stdout)) == entries
    late = daemon.minijit()
    assert late.flood(SYMBOLS // 2) == sorted(parse_map(jitsym("export", late.pid).stdout))


def test_keep_size_holds_during_a_storm_of_forks_and_others_do_not_wait():
    def watch():
        while storming:
            sizes.append(int(run("df", "--output=used", "-B1", "/tmp").stdout.split()[1]))

    limit, sizes, storming = 32 << 20, [], True
    daemon = Daemon(f"--keep-size={limit}")
    parent, other = daemon.minijit(), daemon.minijit()
    parent.flood(SYMBOLS)
    daemon.sync()
    one = map_path(parent.pid).stat().st_size
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        wait_for(lambda: sizes)
        parent.do("forks 2000 0")
        entry = other.load(0, 32, "other")
        wait_for(lambda: map_path(other.pid).exists() and read_map(other.pid) == [entry])
        daemon.sync()
    finally:
        storming = False
        watcher.join()
    # One more map may be under way, and the parent's may be rewritten.
    assert max(sizes) - sizes[0] <= limit + 2 * one
    assert len(list(Path("/tmp").glob("perf-*.map"))) > 5
