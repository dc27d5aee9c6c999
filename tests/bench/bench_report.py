"""What a report of a large recording takes, and how soon its flame graph opens."""

import os
import signal
import subprocess
from pathlib import Path

import browser
import java
import perf
import pytest
from measure import interleave, ratios, seconds, show
from rig import CACHE, JITSYM, ROOT, Child, cached, jitsym, run, wait_for

RELEASE = "8003784e8ab157fdb1939866f53de8b0edd30f49"
SIZE = 400 << 20
STACKS = 100000
UNTIL_DRAWN = "requestAnimationFrame(() => setTimeout(() => arguments[0](performance.now())))"


def build_release(directory):
    directory.mkdir()
    archive = run("git", "-C", ROOT, "archive", RELEASE, text=False).stdout
    run("tar", "-x", "-C", directory, input=archive, text=False)
    run("make", "-C", directory, "-j2", env=os.environ | {"WERROR": ""}, timeout=1800)


@pytest.fixture
def recording(scratch):
    """Of javac, injected by the first release, so that both can read it."""
    release = cached(f"jitsym-{RELEASE[:8]}", build_release) / "build"
    Child(release / "jitsymd", f"--probe-under={CACHE}", "--runtime=hotspot")
    wait_for(lambda: run(release / "jitsym", "sync", check=False).returncode == 0)
    jvm, raw = java.javac(21, scratch, "-XX:+PreserveFramePointer"), Path("/var/tmp/bench.raw")
    with perf.recording(raw, jvm.pid, "-e", "cpu-clock", "-F", 15000, "-m", "64M"):
        while raw.stat().st_size < SIZE:
            assert jvm.ask("go") == "started"
            jvm.read()
    os.kill(jvm.pid, signal.SIGKILL)
    run(release / "jitsym", "inject", "-i", raw, "-o", f"{raw}.named")
    raw.unlink()
    yield release / "jitsym", Path(f"{raw}.named")
    run("rm", "-r", f"{raw}.named", f"{raw}.named.images")


def cost(*command):
    result = run(
        "/usr/bin/time",
        "-f",
        "%e %M",
        *command,
        capture_output=False,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    return [float(word) for word in result.stderr.splitlines()[-1].split()]


def bench_report(recording, scratch):
    released, path = recording
    show("recording: MiB", path.stat().st_size / (1 << 20))
    for name, options in (("tables", ()), ("flame graph", ("--flamegraph", scratch / "out.svg"))):
        variants = {
            p: lambda p=p, o=options: cost(p, "report", "-i", path, *o) for p in (released, JITSYM)
        }
        costs = interleave(variants, rounds=3)
        for column, what in enumerate(("seconds", "KiB")):
            ours, theirs = ([each[column] for each in costs[p]] for p in (JITSYM, released))
            show(f"{name}: {what}", ours)
            show("  over the first release's", ratios(ours, theirs), "<= 1.5")
    show(
        "pprof: seconds", seconds(lambda: jitsym("report", path, "--pprof", scratch / "out.pb.gz"))
    )

    # As much of it as has so many distinct stacks.
    for percent in range(10, 101, 10):
        narrowed = ("report", path, "--time", f",{percent}%")
        if (stacks := jitsym(*narrowed, "--folded").stdout.count("\n")) >= STACKS:
            break
    jitsym(*narrowed, "--flamegraph", scratch / "out.svg")
    show("flame graph: distinct stacks", stacks)
    show("  MiB", (scratch / "out.svg").stat().st_size / (1 << 20))
    with browser.chromium() as page:

        def until_drawn():
            page.open(scratch / "out.svg")
            return page.driver.execute_async_script(UNTIL_DRAWN) / 1000

        show("  seconds until Chromium has drawn it", [until_drawn() for _ in range(5)], "<= 1")
        for button in ("#reversed", "#split"):
            start = page.driver.execute_script("return performance.now()")
            page.find(button).click()
            drawn = page.driver.execute_async_script(UNTIL_DRAWN)
            show(f"  seconds for {button[1:]}", (drawn - start) / 1000)
