"""`jitsym top`, as a table and in a real terminal."""

import os
import re
import secrets
import shlex
import signal
from pathlib import Path

import cpython
import dotnet
import java
import node
import pytest
from rig import (
    ALICE,
    CACHE,
    JITSYM,
    PRIVATE,
    STATE,
    Daemon,
    Minijit,
    jitsym,
    new_cgroup,
    one_line,
    run,
    wait_for,
)
from top import rows_of

LIMITS = (f"--probe-under={CACHE}", f"--probe-under={PRIVATE}")
FOREVER = 10**9


def once(*arguments):
    return rows_of(jitsym("top", *LIMITS, "-F", 499, "--limit", 500, *arguments).stdout)


def spinning(name, daemon=None):
    jit = daemon.minijit() if daemon else Minijit()
    jit.load(64, 32, name)
    jit.send(f"spin 0 64 {FOREVER}")
    return jit


class Terminal:
    """A shell in tmux, in which top runs."""

    def __init__(self, scratch):
        self.tmux = ("tmux", "-u", "-f", "/dev/null", "-S", scratch / "tmux")
        shell = "env LANG=C.UTF-8 PS1='shell> ' sh"
        run(*self.tmux, "new-session", "-d", "-x", 80, "-y", 24, shell)

    def start(self, *arguments):
        self.type(shlex.join(map(str, (JITSYM, "top", *LIMITS, *arguments))), "Enter")

    def type(self, *keys):
        run(*self.tmux, "send-keys", *keys)

    def text(self):
        return run(*self.tmux, "capture-pane", "-p").stdout

    def shows(self, pattern):
        return wait_for(lambda: re.search(pattern, text := self.text(), re.M) and text)

    def rows(self, condition):
        return wait_for(lambda: (rows := rows_of(self.text())) and condition(rows) and rows)

    def state(self):
        modes = run(*self.tmux, "display", "-p", "#{alternate_on} #{cursor_flag} #{pane_tty}")
        *flags, device = modes.stdout.split()
        return flags, run("stty", "-g", "-F", device).stdout


@pytest.fixture
def terminal(scratch):
    made = Terminal(scratch)
    yield made
    print(made.text())
    run(*made.tmux, "kill-server")


@pytest.mark.parametrize("served", [True, False], ids=["daemon", "alone"])
def test_it_names_each_runtimes_hot_function_with_its_process_and_tier(served):
    if served:
        Daemon()
    jvm, script, managed = java.start(21, "Ratio"), node.Node(22), dotnet.start_callers(9)
    python, slow = cpython.Python("3.14", jit=0), node.Node(22, "--jitless")
    for process, warm, work, runtime, tier, function in [
        (jvm, 400, FOREVER, "hotspot", "c[12].*", r"void Ratio\.heavy\(long\)"),
        (script, "ratio(1)", f"ratio({FOREVER})", "v8", "turbofan.*", r"heavy heavy\.js:1:16"),
        (slow, "0", f"heavy({FOREVER})", "v8", "interpreter", r"heavy heavy\.js:1:16"),
        (managed, "hot 1", "hot 10000000", "coreclr", ".+", r"Callers\.Hot\(long\)"),
        (python, "0", f"branchy({FOREVER})", "cpython", "interpreter", r"py::branchy:\S+"),
    ]:
        process.ask(warm)
        process.send(work)
        first = next(row for row in once("-p", process.pid) if row.runtime == runtime)
        name = Path(f"/proc/{process.pid}/comm").read_text().strip()
        process.kill()
        assert (first.pid, first.process) == (process.pid, name)
        assert re.fullmatch(f"{tier}: {function}", f"{first.tier}: {first.function}"), first


def test_its_shares_of_a_core_add_up_to_what_the_kernel_has_counted(daemon):
    jit = spinning("hot", daemon)
    jit.process.send_signal(signal.SIGSTOP)
    idle = jitsym("top", "-p", jit.pid).stdout
    assert (idle.startswith("0% of a core in 0 samples"), rows_of(idle)) == (True, [])
    jit.process.send_signal(signal.SIGCONT)
    (hot, *others) = once("-p", jit.pid, "-d", 2)
    assert hot.function == "hot"
    assert sum(row.cpu for row in others) < hot.cpu <= 101


def test_one_reused_address_has_the_name_of_each_instant(daemon):
    jit = daemon.minijit()
    jit.send("churn 100000 1000 1 0")
    rows = [
        row for row in once("-p", jit.pid, "-F", 1999) if row.runtime not in ("native", "kernel")
    ]
    names = [re.fullmatch(r"(?:via_)?(heavy|light)_\d+", row.function) for row in rows]
    assert all(names), rows
    assert len(names) > 50
    heavy = sum(row.cpu for row in rows if "heavy" in row.function)
    assert heavy / sum(row.cpu for row in rows) == pytest.approx(0.75, abs=0.1)


def test_a_polled_process_gets_its_names(terminal):
    Daemon("--polled")
    script = node.Node(22)
    script.do("ratio(1)")
    script.send(f"ratio({FOREVER})")
    terminal.start("-p", script.pid)
    terminal.rows(lambda rows: rows[0].function.startswith("heavy heavy.js"))


@pytest.mark.parametrize("served", [True, False], ids=["daemon", "alone"])
def test_a_cgroup_shows_its_containers_and_nothing_else(served):
    if served:
        Daemon()
    container = secrets.token_hex(32)
    with new_cgroup() as group:
        (group / f"docker-{container}.scope").mkdir()
        enter = ("sh", "-c", 'echo $$ >"$0"/cgroup.procs && exec "$@"')
        jit = Minijit(*enter, group / f"docker-{container}.scope", PRIVATE / "minijit")
        jit.send("churn 100000 1000 1 0")
        spinning("outside")
        rows = once("--cgroup", group)
    assert {(row.pid, row.container) for row in rows} == {(jit.pid, container[:12])}
    assert sum(row.function.startswith("heavy_") for row in rows) > 20


def test_keys_sort_filter_pause_and_open_callers(daemon, terminal):
    jvm, jit = java.start(21, "-XX:-Inline", "Ratio"), spinning("aaa \x1b[2J größe", daemon)
    jvm.send(FOREVER)
    before = terminal.state()
    terminal.start("-p", f"{jvm.pid},{jit.pid}")
    terminal.shows(r"aaa \\x1b\[2J größe$")
    terminal.shows(r"hotspot +c\S+ +(void )?Ratio\.heavy\(long\)$")

    terminal.type("s")
    terminal.shows("by process")
    pids = [row.pid for row in terminal.rows(lambda rows: rows[-1].pid != rows[0].pid)]
    assert pids == sorted(pids)

    terminal.type("/", "hEAVx", "BSpace", "Enter")
    terminal.shows("with hEAV$")
    assert all("heavy" in row.function for row in terminal.rows(lambda rows: True))

    terminal.type("Enter")
    terminal.shows(r"Callers in \d+ samples of pid \d+: void Ratio\.heavy.*\n 100.0% Ratio\.main")
    terminal.type("Escape")
    terminal.shows("FUNCTION")
    terminal.type("Escape")
    terminal.rows(lambda rows: any(row.pid == jit.pid for row in rows))

    terminal.type("p")
    paused = terminal.shows("paused")
    jit.kill()
    once("-p", jvm.pid, "-d", 2)  # which takes two of the other one's intervals
    assert terminal.text() == paused
    terminal.type("p")
    terminal.rows(lambda rows: all(row.pid == jvm.pid for row in rows))

    terminal.type("q")
    terminal.shows(r"^shell> *$")
    assert terminal.state() == before


def test_it_follows_the_size_of_the_terminal(daemon, terminal):
    name = "a" * 70 + "z"
    terminal.start("-p", spinning(name, daemon).pid)
    lines = terminal.shows("aaa$").splitlines()
    assert (len(lines[2]), lines[-1].endswith("q quit")) == (80, True)
    assert "aaa" not in lines[3]
    for columns, rows, pattern in [(10, 3, r"\A\d+% of"), (140, 40, f"{name}$(?s:.*)q quit\n\\Z")]:
        run(*terminal.tmux, "resize-window", "-x", columns, "-y", rows)
        terminal.shows(pattern)


@pytest.mark.parametrize("ending", ["C-c", "SIGTERM", "exit"])
def test_each_ending_restores_the_terminal_and_leaves_nothing(ending, terminal):
    jit = spinning("hot")
    before = terminal.state()
    terminal.start("-p", jit.pid)
    terminal.shows("FUNCTION")
    assert terminal.state() != before
    if ending == "C-c":
        terminal.type("C-c")
    elif ending == "SIGTERM":
        os.kill(int(run("pgrep", "-o", "-x", "jitsym").stdout), signal.SIGTERM)
    else:
        jit.kill()
        terminal.shows("the processes have ended")
    terminal.shows(r"shell> *$")
    assert terminal.state() == before
    assert not list(Path("/tmp").glob("jitsym-*"))


def test_names_go_while_the_daemon_is_away_and_follow_its_next_segment(terminal):
    daemon = Daemon()
    script = node.Node(22)
    script.do("ratio(1)")
    script.send(f"ratio({FOREVER})")
    terminal.start("-p", script.pid)
    terminal.rows(lambda rows: rows[0].function.startswith("heavy "))
    daemon.stop()
    terminal.rows(lambda rows: rows[0].function == "[unnamed JIT code]")
    terminal.shows("jitsymd is not run")
    Daemon()
    assert len(list((STATE / "journal").iterdir())) > 1
    terminal.rows(lambda rows: rows[0].function.startswith("heavy "))


def test_each_mistake_is_named():
    for arguments, status, cause in [
        (("-p", 4000000), 1, "no such process"),
        (("-p", "java"), 2, "expected a process id"),
        (("--cgroup", "/tmp/absent"), 2, "expected a cgroup v2 directory"),
        (("-p", 1, "-d", 0), 2, "from 0.2 to 60 seconds"),
        (("-p", 1, "-F", "max"), 2, "expected a number"),
    ]:
        assert cause in one_line(jitsym("top", *LIMITS, *arguments, check=False), status)
    assert "sudo" in one_line(jitsym("top", "-p", 1, check=False, uid=ALICE))
