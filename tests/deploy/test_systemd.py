import json
import re
import shutil

import pytest
from machines import Machine, base_system, mount_overlay, own_cgroup, package, static_minijit
from rig import ALICE, ROOT, SLOT, Minijit, parse_map, run, wait_for

OPTIONS = 'JITSYMD_OPTIONS="--probe-under /opt {}"\r\n'
MINIJIT = "/opt/minijit"


@pytest.fixture
def machine(scratch):
    root = mount_overlay(base_system(), scratch)
    shutil.copy(static_minijit(), root / "opt/minijit")
    shutil.copy(package(), root / "jitsym.deb")
    (root / "etc/default/jitsymd").write_text(OPTIONS.format(""))
    try:
        with own_cgroup() as prefix:
            yield Machine(root, prefix)
    finally:
        run("umount", "-l", root)


def install_package(machine):
    machine.run("dpkg", "--force-confold", "-i", "/jitsym.deb")
    assert machine.property("ActiveState") == "active"


def status(machine):
    return json.loads(machine.run("jitsym", "status", "--json").stdout)


def map_of(machine, pid):
    machine.run("jitsym", "sync")
    return sorted(parse_map(machine.run("cat", f"/tmp/perf-{pid}.map").stdout))


def assert_main_job(machine):
    """perf names the code of a service that is not root and has a /tmp of its own."""
    machine.run("mkfifo", "-m", "666", "/run/commands")
    settings = (f"--uid={ALICE}", "-p", "PrivateTmp=yes", "-p", "StandardInput=file:/run/commands")
    machine.run("useradd", "-u", ALICE, "service")
    holder = ("systemd-run", "--unit=holder", "sh", "-c", "exec sleep infinity 3<>/run/commands")
    machine.run(*holder)
    machine.run("systemd-run", "--unit=jit", *settings, MINIJIT)
    wait_for(lambda: machine.run("jitsym", "sync") and status(machine)["processes"])
    commands = "load 0 32 caller\nload 64 32 hot_function\nspin 0 64 100000000\n"
    machine.run("sh", "-c", "cat >/run/commands", input=commands)
    pid = machine.property("MainPID", "jit")
    wait_for(lambda: status(machine)["events"] == 2)
    machine.run("perf", "record", "-g", "-e", "cpu-clock", "-o", "/plain", "-p", pid, "sleep", 1)
    machine.run("jitsym", "record", "-e", "cpu-clock", "-o", "/named", "-p", pid, "--", "sleep", 1)
    for recording in ("/plain", "/named"):
        report = machine.run(
            "perf", "report", "-i", recording, "--stdio", "--no-children", "-g", "none"
        ).stdout
        assert float(re.search(r"([\d.]+)%.* hot_function", report)[1]) > 80


def test_lintian_finds_no_error():
    run("lintian", "--fail-on", "error", package())


def test_the_package_does_the_main_job_and_is_hardened(machine):
    install_package(machine)
    assert (machine.property("Type"), machine.property("WatchdogUSec")) == ("notify", "1min")
    assert machine.property("WatchdogTimestampMonotonic") != "0"
    assert_main_job(machine)
    rating = machine.run("systemd-analyze", "security", "jitsymd").stdout
    assert re.search(r"exposure level for jitsymd.service: [\d.]+ (OK|SAFE|PERFECT)", rating), (
        rating
    )
    logged = machine.run("journalctl", "-t", "jitsymd", "-o", "json").stdout.splitlines()
    assert [(e["PRIORITY"], e["MESSAGE"]) for e in map(json.loads, logged)] == [("6", "ready")]
    assert "--probe-under" in machine.run(
        "zcat", "/usr/share/man/man8/jitsymd.8.gz"
    ).stdout.replace("\\", "")
    complete = """. /usr/share/bash-completion/completions/jitsym
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _jitsym "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
    for words, expected in [
        ("jitsym re", "record report"),
        ("jitsym report --fl", "--flamegraph"),
        ("jitsymd --runtime hot", "hotspot"),
    ]:
        assert machine.run("bash", "-c", complete, "bash", *words.split()).stdout == f"{expected}\n"


def test_make_install_from_a_fresh_clone_does_the_main_job(machine, scratch):
    run("git", "-c", "safe.directory=*", "clone", ROOT, scratch / "clone")
    run("make", "-j2", "-C", scratch / "clone", "install", f"DESTDIR={machine.root}", timeout=900)
    assert "/opt" in (machine.root / "etc/default/jitsymd").read_text()
    machine.run("systemctl", "enable", "--now", "jitsymd")
    assert_main_job(machine)


def test_no_event_is_lost_to_a_kill_a_restart_or_an_upgrade(machine):
    install_package(machine)
    first = Minijit(*machine.enter, MINIJIT)
    machine.run("jitsym", "sync")
    jit = Minijit(*machine.enter, MINIJIT)  # younger than its probes, and so complete
    first.finish()
    entries = []

    def stream(disturb):
        """Half of the events are sent while `disturb` is at work."""
        first = len(entries)
        for part in range(first // 1000, first // 1000 + 100):
            jit.send(f"flood {part * 1000 * SLOT} 1000 1000 part{part}")
            jit.send(f"spin {60 << 20} {61 << 20} 3000")
            entries.extend(
                (jit.area + (part * 1000 + n) * SLOT, SLOT, f"part{part}_{n}") for n in range(1000)
            )
            if part == first // 1000 + 50:
                for _ in range(60):
                    jit.hear()
                before = machine.property("MainPID")
        disturb()
        for _ in range(140):
            jit.hear()
        wait_for(
            lambda: machine.property("ActiveState") == "active"
            and machine.property("MainPID") != before
        )
        assert map_of(machine, jit.pid) == entries
        exported = machine.run("jitsym", "export", jit.pid)
        assert (sorted(parse_map(exported.stdout)), exported.stderr) == (entries, "")
        (process,) = status(machine)["processes"]
        assert (process["complete"], process["dropped"]) == (True, 0)

    stream(lambda: machine.run("systemctl", "kill", "-s", "KILL", "jitsymd"))
    stream(lambda: machine.run("systemctl", "restart", "jitsymd"))
    stream(lambda: install_package(machine))

    # Another ring stands for another layout of events: nothing is taken over.
    (machine.root / "etc/default/jitsymd").write_text(OPTIONS.format("--ring-size 8M"))
    machine.run("systemctl", "restart", "jitsymd")
    assert "attaching afresh" in machine.run("journalctl", "-t", "jitsymd").stdout
    machine.run("jitsym", "sync")
    entries.append(jit.load(50 << 20, 32, "afterwards"))
    assert map_of(machine, jit.pid) == entries
    assert (status(machine)["events"], status(machine)["processes"][0]["complete"]) == (1, False)

    machine.run("systemctl", "stop", "jitsymd")
    assert machine.property("NFileDescriptorStore") == "0"
    assert jit.finish() == 0


def test_events_wait_in_the_ring_while_no_daemon_runs(machine):
    install_package(machine)
    machine.run("mkdir", "/etc/systemd/system/jitsymd.service.d")
    gate = "[Service]\nExecStartPre=sh -c 'while [ -e /run/gate ]; do sleep 0.05; done'\n"
    (machine.root / "etc/systemd/system/jitsymd.service.d/gate.conf").write_text(gate)
    machine.run("systemctl", "daemon-reload")
    jit = Minijit(*machine.enter, MINIJIT)
    machine.run("jitsym", "sync")
    entries = jit.flood(1000)
    machine.run("touch", "/run/gate")
    machine.run("systemctl", "kill", "-s", "KILL", "jitsymd")
    wait_for(lambda: machine.property("SubState") == "start-pre")
    entries += jit.flood(100000, offset=1 << 20, prefix="g")
    jit.finish()
    machine.run("rm", "/run/gate")
    wait_for(lambda: machine.property("ActiveState") == "active")
    assert map_of(machine, jit.pid) == entries


def test_a_mistake_in_the_options_is_logged_once(machine):
    install_package(machine)
    (machine.root / "etc/default/jitsymd").write_text(OPTIONS.format("--bogus"))
    assert machine.run("systemctl", "restart", "jitsymd", check=False).returncode != 0
    wait_for(lambda: "unknown option --bogus" in machine.run("journalctl", "-t", "jitsymd").stdout)
    assert (machine.property("ActiveState"), machine.property("NRestarts")) == ("failed", "0")


def test_a_filter_that_forbids_openat2_is_named(machine):
    install_package(machine)
    machine.run(
        "sed", "-i", "/^UMask/a RestrictSUIDSGID=yes", "/lib/systemd/system/jitsymd.service"
    )
    machine.run("systemctl", "daemon-reload")
    assert machine.run("systemctl", "restart", "jitsymd", check=False).returncode != 0
    wait_for(lambda: "openat2() is forbidden" in machine.run("journalctl", "-t", "jitsymd").stdout)


def test_the_commands_in_the_manual_work(machine):
    install_package(machine)
    jit = Minijit(*machine.enter, MINIJIT)
    machine.run("jitsym", "sync")
    jit.load(64, 32, "HashMap.get")
    jit.send("spin 0 64 600000000")
    pages = (
        ROOT / page for page in ("README.md", "docs/usage.md", "docs/reports.md", "docs/vtune.md")
    )
    text = "".join(page.read_text() for page in pages)
    commands = re.findall(r"^    sudo ((?:perf|jitsym) .*?)(?: +#.*)?$", text, re.MULTILINE)
    assert len(commands) > 20
    for command in commands:
        # The kernel is shared with others' processes. test_whole_machine.py samples all CPUs.
        command = "jitsym top -p PID" if command == "jitsym top" else command
        if "--off-cpu" in command:  # The JIT never waits, but the command does.
            command = command.replace("-p PID", "")
        command = command.replace("PID", str(jit.pid)).replace("sleep 10", "sleep 0.3")
        # perf would take a pipe for its data.
        output = machine.run("sh", "-c", f"cd /root && {command} </dev/null >out && cat out").stdout
        if re.match("perf .*report|jitsym (symbols|report(?!.*(svg|pprof)))", command):
            assert "HashMap.get" in output, command


def test_drops_that_were_dealt_with_withdraw_nothing_at_a_restart(machine):
    (machine.root / "etc/default/jitsymd").write_text(OPTIONS.format("--ring-size 128K"))
    install_package(machine)
    Minijit(*machine.enter, MINIJIT)
    machine.run("jitsym", "sync")
    jit = Minijit(*machine.enter, MINIJIT)
    machine.run("systemctl", "kill", "-s", "STOP", "jitsymd")
    jit.flood(10000, slots=10)
    machine.run("systemctl", "kill", "-s", "CONT", "jitsymd")
    machine.run("jitsym", "sync")
    entries = jit.flood(10, prefix="fresh")
    assert map_of(machine, jit.pid) == entries
    machine.run("systemctl", "restart", "jitsymd")
    assert map_of(machine, jit.pid) == entries
    (process,) = (p for p in status(machine)["processes"] if p["pid"] == jit.pid)
    assert not process["complete"]
