"""Targets that copy their code or have a debugger live on, and what a target can notice."""

import os
import re
import signal
import sys
from pathlib import Path

import java
import node
import pytest
import zoo
from hazards import Debugger, mover
from node import EAGER, Node
from rig import (
    PRIVATE,
    Daemon,
    Minijit,
    breakpoints,
    code_mappings,
    run,
    status_field,
    wait_for,
)

SERVED = "v8,hotspot,gdb,itt"
HEAVY = "void Ratio.heavy(long)"


def assert_node_lives_and_is_named(daemon, child):
    for _ in range(2):
        last = child.do("churn(30), kept.at(-1).name")
        assert any(name.startswith(f"JS:^{last} ") for name in daemon.names(child.pid))
    assert child.finish() == 0


@pytest.mark.parametrize("given", ["on the command line", "in NODE_OPTIONS"])
def test_node_with_large_pages_lives_and_is_named(given, daemon):
    program, flag = node.static(), "--use-largepages=on"
    plain = Node(20, *EAGER, program=program)
    daemon.sync()
    assert breakpoints(plain.pid)
    for _ in range(5):
        flags, env = ((), {"NODE_OPTIONS": flag}) if "NODE" in given else ((flag,), {})
        child = Node(20, *EAGER, *flags, program=program, env=env)
        sizes = [sum(b - a for a, b, _ in code_mappings(c.pid, program)) for c in (child, plain)]
        assert sizes[0] < sizes[1] / 2, "its code has not moved; are transparent huge pages off?"
        assert_node_lives_and_is_named(daemon, child)
    assert daemon.describe(plain.pid)["complete"]


def test_the_cpu_time_of_a_launcher_does_not_pass_for_the_start_of_node(daemon, scratch):
    launcher = scratch / "launcher"
    launcher.write_text(
        f"#!{sys.executable}\nimport os, sys, time\nwhile time.process_time() < 1.05: pass\n"
        f"os.execv('{node.static()}', sys.argv)\n"
    )
    launcher.chmod(0o755)
    plain = Node(20, *EAGER, program=node.static())
    daemon.sync()
    assert breakpoints(plain.pid)
    for _ in range(2):
        child = Node(20, *EAGER, "--use-largepages=on", program=launcher)
        assert_node_lives_and_is_named(daemon, child)


@pytest.mark.parametrize("options", [(), ("-DIN_PLACE",)], ids=["mremap", "in place"])
@pytest.mark.parametrize("first", ["daemon", "target"])
def test_a_preloaded_library_may_move_the_runtime_at_start_up(options, first):
    environment = {"LD_PRELOAD": mover(*options), "MOVE_TEXT": "libnode"}
    early = Node(24, *EAGER, env=environment if first == "target" else {})
    daemon = Daemon()
    for child in (*(Node(24, *EAGER, env=environment) for _ in range(3)), early):
        daemon.sync()
        moved = child is not early or first == "target"
        assert bool(code_mappings(child.pid, node.library(24))) != moved
        assert daemon.describe(child.pid)["polled"] == moved
        assert_node_lives_and_is_named(daemon, child)


def move_now(child, file):
    child.process.send_signal(signal.SIGWINCH)
    assert child.read() == "moved"
    assert not code_mappings(child.pid, file)


@pytest.mark.parametrize("given", ["by its path", "by a link", "by its name"])
def test_a_preloaded_library_that_may_move_the_runtime_later_is_foreseen(given, daemon, scratch):
    (scratch / "other.so").symlink_to(mover())
    preload = {"by its path": mover(), "by a link": scratch / "other.so"}.get(given, mover().name)
    libjvm = java.tool(21, "../lib/server/libjvm.so").resolve()
    other = java.start(21, "Ratio")
    jvm = java.start(
        21,
        "Ratio",
        env={
            "LD_PRELOAD": preload,
            "LD_LIBRARY_PATH": PRIVATE,
            "MOVE_TEXT": "libjvm",
            "MOVE_LATER": "1",
        },
    )
    daemon.sync()
    assert breakpoints(other.pid, libjvm)
    assert "preloads libanything" in daemon.runtime_of(jvm.pid)["polled"]
    move_now(jvm, libjvm)
    assert jvm.ask(400) == "done"
    assert HEAVY in daemon.names(jvm.pid)
    assert jvm.finish() == 0


def test_with_polled_a_program_may_move_its_code_at_any_time():
    daemon = Daemon("--polled")
    child = Node(24, *EAGER, env={"MOVE_TEXT": "libnode"})
    daemon.sync()
    child.do(f"try {{ process.dlopen({{exports: {{}}}}, '{mover()}') }} catch {{}}")
    assert not code_mappings(child.pid, node.library(24))
    assert_node_lives_and_is_named(daemon, child)


ORDERS = [
    "start attach work stop detach",
    "start attach work kill detach",
    "start attach stop work detach",
    "start attach work detach stop",
    "attach start work detach stop",
    "attach start work kill detach",
]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("runtime", ["lli", "minijit"])
def test_a_debugger_and_the_daemon_come_and_go_in_any_order(runtime, order):
    if runtime == "lli":
        child, function, line = zoo.lli("orc-lazy"), "__jit_debug_register_code", ""
        file = re.search(r"/\S*libLLVM\.so\S*", Path(f"/proc/{child.pid}/maps").read_text())[0]
    else:
        child, function, line, file = Minijit(), "iJIT_NotifyEvent", "load 0 32 debugged", None
    daemon = None
    for step in order.split():
        if step == "start":
            daemon = Daemon()
        elif step == "attach":
            debugger = Debugger(child.pid, function)
            if daemon:
                wait_for(lambda: not breakpoints(child.pid, file))
            debugger.resume()
        elif step == "work":
            child.ask(line)
        elif step == "detach":
            assert debugger.detach() > 0
            if daemon:
                daemon.sync()
                assert breakpoints(child.pid, file)
                assert runtime != "lli" or "heavy" in daemon.names(child.pid)
        else:
            getattr(daemon, step)()
            daemon = None
    wait_for(lambda: not breakpoints(child.pid, file))
    child.ask(line)
    assert child.finish() == 0


def test_a_debugged_process_is_polled_and_the_others_of_its_runtime_keep_their_names(daemon):
    debugged, other = Node(24, *EAGER), Node(24, *EAGER)
    daemon.sync()
    debugger = Debugger(debugged.pid, "uv_run")
    wait_for(lambda: not breakpoints(debugged.pid, node.library(24)))
    debugger.resume()
    for child in (debugged, other):
        last = child.do("churn(30), kept.at(-1).name")
        assert any(name.startswith(f"JS:^{last} ") for name in daemon.names(child.pid))
        assert "debugger" in daemon.runtime_of(child.pid)["polled"]
    debugger.detach()
    daemon.sync()
    assert all(daemon.describe(child.pid)["complete"] for child in (debugged, other))


def test_the_only_change_to_a_target_is_its_breakpoints_and_a_page_to_step_in():
    def traits():
        status = Path(f"/proc/{jit.pid}/status").read_text().splitlines()
        chosen = ("TracerPid", "Threads", "SigPnd", "ShdPnd", "SigBlk", "SigCgt")
        return [line for line in status if line.startswith(chosen)], os.listdir(
            f"/proc/{jit.pid}/fd"
        )

    def mappings():
        return set(Path(f"/proc/{jit.pid}/maps").read_text().splitlines())

    jit = Minijit()
    jit.flood(10)
    before, mapped = traits(), mappings()
    daemon = Daemon()
    jit.flood(10)
    daemon.sync()
    assert traits() == before
    assert all("[uprobes" in line for line in mappings() ^ mapped)
    assert len(breakpoints(jit.pid)) == daemon.status()["files"][0]["probes"]
    daemon.stop()
    wait_for(lambda: not breakpoints(jit.pid))
    assert traits() == before


def test_a_rundown_neither_stops_a_target_nor_adds_to_its_private_memory():
    jvm = java.start(21, "-Xshare:off", "Ratio")
    jvm.ask(200)
    jvm.process.send_signal(signal.SIGSTOP)
    wait_for(
        lambda: all(") T " in t.read_text() for t in Path(f"/proc/{jvm.pid}").glob("task/*/stat"))
    )
    before = status_field(jvm.pid, "RssAnon"), status_field(jvm.pid, "voluntary_ctxt_switches")
    assert HEAVY in Daemon("--polled").names(jvm.pid)
    assert before == (
        status_field(jvm.pid, "RssAnon"),
        status_field(jvm.pid, "voluntary_ctxt_switches"),
    )


def test_a_writer_of_a_probed_file_waits_only_until_the_probes_are_out(daemon, scratch):
    library = scratch / "libnotify.so"
    library.write_bytes((PRIVATE / "libnotify.so").read_bytes())
    jit = daemon.minijit(PRIVATE / "minijit-bare", f"dlopen {library}")
    assert breakpoints(jit.pid, library)
    with daemon.paused(), pytest.raises(BlockingIOError):
        os.open(library, os.O_WRONLY | os.O_NONBLOCK)
    with library.open("ab"):
        assert not breakpoints(jit.pid, library)


def test_probes_come_out_before_the_lease_however_slow_the_service_manager_is(manager, scratch):
    library = scratch / "libnotify.so"
    library.write_bytes((PRIVATE / "libnotify.so").read_bytes())
    jit = manager.start().minijit(PRIVATE / "minijit-bare", f"dlopen {library}")
    assert breakpoints(jit.pid, library)
    manager.delay = 0.5
    with library.open("ab"):
        assert not breakpoints(jit.pid, library)


def test_a_mount_is_busy_only_while_a_process_uses_its_runtime(daemon, scratch):
    mount = scratch / "mount"
    mount.mkdir()
    script = f"mount -t tmpfs tmpfs {mount}; cp {PRIVATE}/minijit {mount}; exec {mount}/minijit"
    jit = Minijit("sh", "-c", script)
    daemon.sync()
    assert jit.flood(3) == daemon.map_of(jit.pid)
    jit.finish()
    (mount / "minijit").unlink()
    wait_for(lambda: daemon.sync() or run("umount", mount, check=False).returncode == 0)
