"""`record -a` beside OpenTelemetry's eBPF profiler, in the guest, on javac and tsc."""

import os
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import conda
import guest
import java
import node
import perf
from measure import show
from programs import start_javac
from rig import CACHE, cached, run

PROFILER = "go.opentelemetry.io/ebpf-profiler@v0.0.202640"
SINK_PACKAGES = ("grpcio==1.86.1", "opentelemetry-proto==1.46.2")
SECONDS = 60

GUEST = """
export PATH=/usr/bin:/usr/sbin HOME=/tmp TMPDIR=/tmp
cd {scratch}
ip link set lo up
mount -t tracefs tracefs /sys/kernel/tracing
echo 1 >/proc/sys/kernel/bpf_stats_enabled
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
PYTHONPATH={tools} {python} -B otlp_sink.py 127.0.0.1:4317 >sink &
until ss -ltn | grep -q 4317; do kill -0 $!; sleep 1; done

note() {{ {{ cat $group/cpu.stat $group/memory.stat; bpftool prog; }} >$1; }}
profile() {{
    name=$1 group=/sys/fs/cgroup/$1
    shift
    mkdir $group
    sh -c 'echo $$ >$0/cgroup.procs && exec "$@"' $group "$@" &
    profiler=$!
    sleep {seconds}
    yes | nice {javac} >/dev/null 2>&1 &
    echo $! >$name.pids
    echo "for (;;) tsc('{typescript}')" | nice {node} node/driver.js >/dev/null &
    echo $! >>$name.pids
    sleep {seconds}
    note $name.before
    cp sink $name.sink
    sleep {seconds}
    note $name.after
    kill $profiler
    wait $profiler
    note $name.end
    kill -KILL $(cat $name.pids)
}}
profile theirs {tools}/ebpf-profiler -collection-agent=127.0.0.1:4317 -disable-tls \\
    -samples-per-second=99 -send-error-frames
profile ours ./jitsym record --probe-under={cache} -a -F 99 -o /tmp/out
cp -r /tmp/out /tmp/out.images .
"""


def install(directory):
    go = conda.environment("go-1.26", "go-nocgo=1.26") / "bin/go"
    variables = {"CGO_ENABLED": "0", "GOBIN": str(directory)}
    run(go, "install", "-tags=osusergo,netgo", PROFILER, env=os.environ | variables, timeout=1800)
    run(sys.executable, "-m", "pip", "install", *SINK_PACKAGES, "--target", directory, timeout=1800)


def usage(path):
    """Seconds in the cgroup's processes and in all BPF programs, and the cgroup's MiB."""
    text = path.read_text()
    fields = {name: int(value) for name, value in re.findall(r"^(\w+) (\d+)$", text, re.M)}
    bpf = sum(map(int, re.findall(r"run_time_ns (\d+)", text))) / 1e9
    return fields["usage_usec"] / 1e6, bpf, (fields["anon"] + fields["kernel"]) / 2**20


def programs_of(path):
    return dict(zip(path.read_text().split(), ("javac", "tsc"), strict=True))


def bench_whole_machine(scratch):
    jvm = start_javac(scratch, False)
    jvm.kill()
    shutil.copytree(java.classes(), scratch / "workloads")
    shutil.copytree(node.driver().parent, scratch / "node")
    shutil.copy(Path(__file__).with_name("otlp_sink.py"), scratch)
    script = GUEST.format(
        scratch=scratch,
        cache=CACHE,
        javac=" ".join(jvm.process.args).replace(str(java.classes()), "workloads"),
        node=node.home(24) / "bin/node",
        typescript=node.typescript(),
        tools=cached("opentelemetry-0.0.202640", install),
        python=sys.executable,
        seconds=SECONDS,
    )
    console = guest.run_script(script, scratch)
    assert (scratch / "out").exists(), console[-6000:]
    shutil.copytree(scratch / "out.images", "/tmp/out.images")  # where perf looks for the marks
    theirs, ours = Counter(), Counter()
    pids = programs_of(scratch / "theirs.pids")
    # The programs' first minute is left out, in which the profiler is still reading their files.
    settled = (scratch / "sink").read_text().removeprefix((scratch / "theirs.sink").read_text())
    for pid, samples, whole in map(str.split, settled.splitlines()):
        theirs[pids.get(pid), whole == "1"] += int(samples)
    for pid, program in programs_of(scratch / "ours.pids").items():
        stacks = perf.stacks(scratch / "out", "--pid", pid)
        assert any(re.search(r"com\.sun\.tools|typescript\.js", s[0].name) for s in stacks)
        for stack in stacks:
            marked = any(f.name in ("[cut stack]", "[missing frames]") for f in stack)
            ours[program, not marked] += 1
    for name, label, stacks in (("ours", "record -a", ours), ("theirs", "OpenTelemetry", theirs)):
        before, after, end = (usage(scratch / f"{name}.{at}") for at in ("before", "after", "end"))
        show(f"{label}: % of a core in its processes", 100 * (after[0] - before[0]) / SECONDS)
        show("  in BPF", 100 * (after[1] - before[1]) / SECONDS)
        show("  CPU seconds before that minute", before[0])
        show("  CPU seconds at its end", end[0] - after[0])
        show("  MiB, its own and the kernel's", after[2])
        for program in pids.values():
            total = stacks[program, True] + stacks[program, False]
            show(f"  % whole of {total} stacks of {program}", 100 * stacks[program, True] / total)
