"""What `jitsym top` costs over ten minutes, on two busy cores."""

import os
import pty
import subprocess
import time
from pathlib import Path

import node
import parts
from measure import cpu_seconds, show
from programs import start_javac
from rig import JITSYM, Child, status_field

MINUTES = 10


def bench_top(daemon, scratch):
    jvm, script = start_javac(scratch, False), node.Node(24)
    feeders = [
        subprocess.Popen(["yes"], stdout=jvm.process.stdin),
        subprocess.Popen(["cat"], stdin=jvm.process.stdout, stdout=subprocess.DEVNULL),
    ]
    script.send(f"for (;;) tsc('{node.typescript()}')")
    screen, terminal = pty.openpty()
    feeders.append(subprocess.Popen(["cat"], stdin=screen, stdout=subprocess.DEVNULL))
    top = Child(
        *(JITSYM, "top", "-p", f"{jvm.pid},{script.pid}"),
        stdin=terminal,
        stdout=terminal,
        env=os.environ | {"TERM": "xterm"},
    )

    def used():
        work = cpu_seconds(jvm.pid) + cpu_seconds(script.pid)
        return cpu_seconds(top.pid), parts.bpf_usage(top.pid)[1], cpu_seconds(daemon.pid), work

    shares, memory = [], []
    with parts.bpf_statistics():
        for _ in range(MINUTES):
            before = used()
            time.sleep(60)
            shares.append([100 * (b - a) / 60 for a, b in zip(before, used(), strict=True)])
            memory.append(status_field(top.pid, "RssAnon") / 1024)
    assert Path(f"/proc/{top.pid}/exe").exists()
    for feeder in feeders:
        feeder.kill()
        feeder.wait()
    own, bpf, served, work = map(list, zip(*shares, strict=True))
    show(
        "top: % of a core, with its BPF program", list(map(sum, zip(own, bpf, strict=True))), "< 2"
    )
    show("  in the first minute", own[0] + bpf[0])
    show("  in BPF", bpf)
    show("  the daemon's", served)
    show("  the two programs'", work)
    print("\n  MiB of anonymous memory, by minute:", *(f"{size:.1f}" for size in memory), end="")
