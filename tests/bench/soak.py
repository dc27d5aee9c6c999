"""All runtimes at once, with churn in code and in processes, and with faults."""

import contextlib
import itertools
import os
import re
import resource
import statistics
import time
from http.client import HTTPConnection
from pathlib import Path

import dotnet
import node
import zoo
from hazards import Debugger, mover
from node import Node
from programs import PROGRAMS
from rig import (
    PRIVATE,
    STATE,
    Daemon,
    Minijit,
    breakpoints,
    free_port,
    jitsym,
    status_field,
    wait_for,
)

MINUTES = float(os.environ.get("SOAK_MINUTES") or 20)
CHURN = {
    # Left alone, V8 would keep its dead code for longer than the soak lasts.
    "v8": "churn(300, false), require('v8').setFlagsFromString('--expose-gc'), "
    "require('vm').runInNewContext('gc')({type: 'major', flavor: 'last-resort'}), 0",
    "coreclr": "dynamics 300 1000",
    "mono": "make brief 100\ndrop",
    "cpython": "ratio(5, 1000, churn=True), KEPT.clear()",
    "itt": "flood 0 20000 5000 f",
    "wasmtime": "compile heavy light",
    "orc": "define(20)",
    "orc-postgres": "SELECT sum(relpages * 2) FROM pg_class WHERE relnatts > 1",
    "yjit": "define('m', 100, 40).tap { RubyVM::YJIT.code_gc }",
    "luajit": "jit.flush(), library(1)",
    "php": "library(1)",
    "php-functions": "spin(uniqid('f'), 0.001)",
}

# These keep all that their churn makes, and so are restarted.
NEVER_FREE, RESTART_ROUNDS = ("orc", "wasmtime"), 10


def table_size(port):
    """In KiB."""
    with contextlib.closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
    return int(re.search(r"^jitsymd_symbol_bytes (\d+)", text, re.MULTILINE)[1]) // 1024


def move_text(daemon, lasting):
    child = Node(24, env={"LD_PRELOAD": mover("-DIN_PLACE"), "MOVE_TEXT": "libnode"})
    child.do("churn(100)")
    assert daemon.map_of(child.pid)
    assert child.finish() == 0
    child.kill()


def debug(daemon, lasting):
    child = lasting["v8"]
    debugger = Debugger(child.pid, "uv_run")
    wait_for(lambda: not breakpoints(child.pid, node.library(24)))
    debugger.resume()
    child.do("churn(100)")
    debugger.detach()
    debugger.kill()


def discard_breakpoints(daemon, lasting):
    lasting["itt"].do("discard")
    daemon.sync()
    assert breakpoints(lasting["itt"].pid)


def run_out_of_descriptors(daemon, lasting):
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    child = zoo.start("mono")[0]
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
    wait_for(
        lambda: jitsym("sync", check=False).returncode == 0
        and (daemon.describe(child.pid) or {}).get("complete")
    )
    child.kill()


def fork_storm(daemon, lasting):
    lasting["itt"].do("forks 300 0")


def load_and_unload(daemon, lasting):
    jit = Minijit(PRIVATE / "minijit-bare")
    for _ in range(100):
        jit.do("dlopen", PRIVATE / "libnotify.so")
        jit.flood(1)
        jit.do("dlclose")
    jit.kill()


FAULTS = (
    move_text,
    debug,
    discard_breakpoints,
    run_out_of_descriptors,
    fork_storm,
    load_and_unload,
)


def soak(scratch):
    dotnet.workload()
    port = free_port()
    limits = ("--journal-size=16M", "--code-size=16M", "--keep-count=50")
    daemon, readings = Daemon(*limits, "--metrics", port), []
    lasting = {runtime: zoo.start(runtime)[0] for runtime in zoo.ALL_RUNTIMES}
    start = time.monotonic()
    for brief, name in zip(
        itertools.cycle(zoo.ALL_RUNTIMES), itertools.cycle([*PROGRAMS, "javac"])
    ):
        if len(readings) % RESTART_ROUNDS == RESTART_ROUNDS - 1:
            for runtime in NEVER_FREE:
                lasting[runtime].kill()
                lasting[runtime] = zoo.start(runtime)[0]
        for runtime, lines in CHURN.items():
            for line in lines.split("\n"):
                lasting[runtime].ask(line)
        child = PROGRAMS[name].start(scratch, False)
        PROGRAMS[name].work(child, scratch)
        child.kill()
        zoo.start(brief)[0].kill()
        FAULTS[len(readings) % len(FAULTS)](daemon, lasting)
        daemon.sync()
        disk = sum(f.stat().st_size for f in STATE.glob("*/0*")) // 1024
        descriptors = len(list(Path(f"/proc/{daemon.pid}/fd").iterdir()))
        readings.append((status_field(daemon.pid, "RssAnon"), descriptors, disk, table_size(port)))
        if time.monotonic() - start > MINUTES * 60:
            break
    status, size = daemon.status(), len(readings) // 5
    print(f"\n{len(readings)} rounds, {status['events']} events, {status['dropped']} dropped")
    fifths = [
        [statistics.median(column) for column in zip(*readings[i * size :][:size], strict=True)]
        for i in range(5)
    ]
    print("KiB of memory, descriptors, KiB of state, KiB of tables")
    for fifth in fifths:
        print(*(f"{value:10.0f}" for value in fifth))
    assert status["dropped"] == 0
    assert all(daemon.describe(lasting[name].pid)["complete"] for name in ("hotspot", "v8", "mono"))
    assert fifths[4][0] <= 1.1 * fifths[2][0]
    assert fifths[4][1] <= fifths[2][1] + 2
    assert fifths[4][2] <= 34 * 1024
