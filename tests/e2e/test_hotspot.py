import os
import re
import signal

import java
import perf
import pytest
from rig import (
    ALICE,
    PATIENCE,
    SLOWDOWN,
    Child,
    Daemon,
    as_entries,
    map_path,
    parse_map,
    run,
    symbols,
    wait_for,
)

SERVED = "hotspot"
SMALL_CACHE = ("-XX:ReservedCodeCacheSize=5m", "-XX:+DisplayVMOutputToStderr")
HEAVY = "void Ratio.heavy(long)"
# A thread waits for what it has asked to be compiled, so its work alone decides what is.
BLOCKING = "-Xbatch"
# No method is freed, so the JVM's list at the end has all that were sampled.
KEEP_CODE = "-XX:-MethodFlushing"
PRIMITIVES = {"B": "byte", "C": "char", "D": "double", "F": "float", "I": "int"}
PRIMITIVES |= {"J": "long", "S": "short", "Z": "boolean", "V": "void"}


def jcmd(version, pid, *command):
    return run(java.tool(version, "jcmd"), pid, *command).stdout


def dump(version, pid):
    """The JVM's own map. jcmd writes it over ours."""

    def attempt():
        jcmd(version, pid, "Compiler.perfmap")
        text = map_path(pid).read_text()
        # Ours has no 0x, and may have replaced it already.
        return all(line.startswith("0x") for line in text.splitlines()) and set(parse_map(text))

    return wait_for(attempt)


def code_list(version, pid):
    """The level, name, descriptor, start and end of each compiled method."""
    pattern = r"^\d+ (\d) -?\d ([^(]+)(\(\S*) \[0x\w+, (0x\w+) - (0x\w+)\]"
    return re.findall(pattern, jcmd(version, pid, "Compiler.codelist"), re.MULTILINE)


def spelled(name, descriptor):
    """`void A.f(long)` for `A.f` and `(J)V`."""
    *parameters, result = (
        PRIMITIVES.get(letter, klass.replace("/", ".")) + "[]" * len(brackets)
        for brackets, klass, letter in re.findall(r"(\[*)(?:L(.*?);|(\w))", descriptor)
    )
    return f"{result} {name}({', '.join(parameters)})"


def own_judge(version, pid):
    """Tells the right names by the JVM's own list of its code, which has to be kept."""
    if version > 11:
        return perf.names_by_address(dump(version, pid))
    # JDK 11 has no perfmap. One command lists its methods, and another its stubs.
    text = jcmd(version, pid, "Compiler.CodeHeap_Analytics", "all")
    stubs = re.findall(r"^(0x\w+) \(\+\w+\) (0x\w+)\( *\d+K\) {23}(.*)$", text, re.MULTILINE)
    entries = [(int(start, 16), int(size, 16), name) for start, size, name in stubs]
    # Only the largest stubs have a size. Any other is no larger, and ends before the next blob.
    largest_other = min(size for _, size, _ in entries)
    blobs = re.findall(r"^(0x\w+) \(\+\w+\) (?: {35}\w[\w ]*?  +(\S.*))?", text, re.MULTILINE)
    starts = sorted({int(start, 16) for start, _ in blobs} | {1 << 64})
    for start, name in ((int(start, 16), name) for start, name in blobs if name):
        entries.append((start, min(largest_other, starts[starts.index(start) + 1] - start), name))
    for _, name, descriptor, start, end in code_list(version, pid):
        entries.append((int(start, 16), int(end, 16) - int(start, 16), spelled(name, descriptor)))
    return perf.names_by_address(entries)


def our_map(daemon, pid):
    """Makes sure that the file is no longer the one that jcmd wrote."""
    entries = daemon.map_of(pid)
    assert not map_path(pid).read_text().startswith("0x")
    return entries


def dump_and_count(version, pid):
    """The dump leaves out dead methods that are not yet swept, and the count has them.

    A rundown leaves them out too once their classes are gone."""
    blobs = re.search(r"total_blobs=(\d+)", jcmd(version, pid, "Compiler.codecache"))
    # The JVM counts the trimming of its interpreter as the free of a blob.
    return dump(version, pid), int(blobs[1]) + 1


def compiled(pid):
    return [symbol for symbol in symbols(pid) if symbol["kind"] != "interpreted"]


def between_equal_lists(list_theirs, list_ours):
    """Ours, taken while the JVM compiled nothing."""

    def attempt():
        before, ours, after = list_theirs(), list_ours(), list_theirs()
        return before == after and (after, ours)

    return wait_for(attempt)


def compile_once(jvm, meanwhile=lambda: None):
    assert jvm.ask("go") == "started"
    result = meanwhile()
    assert jvm.read() == "0"
    return result


@pytest.mark.parametrize("first", ["daemon", "jvm"])
@pytest.mark.parametrize("version", [17, 25])
def test_map_has_every_entry_of_jcmd_after_javac_in_a_small_cache(version, first, scratch):
    daemon = Daemon() if first == "daemon" else None
    jvm = java.javac(version, scratch, *SMALL_CACHE, classes="HashMap")
    compile_once(jvm)
    early = dump(version, jvm.pid)
    daemon = compile_once(jvm, lambda: daemon or Daemon())

    def reused(now):
        return [old for old in early - now if any(0 <= old[0] - s < n for s, n, _ in now)]

    def has_reused_much():
        early.update(now := dump(version, jvm.pid))
        return len(reused(now)) > 200 or compile_once(jvm)

    wait_for(has_reused_much)

    (theirs, blobs), (ours, live) = between_equal_lists(
        lambda: dump_and_count(version, jvm.pid),
        lambda: (set(our_map(daemon, jvm.pid)), set(as_entries(compiled(jvm.pid)))),
    )
    assert len(theirs) > 500
    assert theirs - ours == theirs - live == set()
    assert len(live) == blobs or (first == "jvm" and len(live) < blobs)
    assert len(reused(theirs)) > 100
    assert daemon.describe(jvm.pid)["complete"]
    assert daemon.status()["dropped"] == 0


@pytest.mark.parametrize("first", ["daemon", "jvm"])
@pytest.mark.parametrize("version", java.VERSIONS)
def test_methods_and_tiers_are_those_of_the_code_list(version, first):
    daemon = Daemon() if first == "daemon" else None
    jvm = java.start(version, BLOCKING, "Ratio")
    jvm.ask(400)
    daemon = daemon or Daemon()

    def list_ours():
        daemon.sync()
        return {int(symbol["start"], 16): symbol for symbol in symbols(jvm.pid)}

    theirs, ours = between_equal_lists(lambda: code_list(version, jvm.pid), list_ours)
    tiers = ["native", "c1", "c1-counted", "c1-profiled", "c2"]
    assert len(theirs) > 30
    for level, name, descriptor, start, end in theirs:
        symbol = ours[int(start, 16)]
        assert symbol["size"] == int(end, 16) - int(start, 16)
        assert symbol["name"] == spelled(name, descriptor)
        assert symbol["tier"].removesuffix("-osr") == tiers[int(level)]
        assert (symbol["runtime"], symbol["kind"]) == ("hotspot", "function")
    versions = [symbol for symbol in ours.values() if symbol["name"] == HEAVY]
    assert "c2-osr" in {symbol["tier"] for symbol in versions}
    assert len({symbol["method"] for symbol in versions}) == 1
    stubs = {symbol["name"] for symbol in ours.values() if symbol["kind"] == "stub"}
    assert {"Interpreter", "I2C/C2I adapters"} <= stubs


@pytest.mark.parametrize("version", java.VERSIONS)
def test_plain_perf_reads_three_to_one(version, daemon, scratch):
    jvm = java.start(version, BLOCKING, KEEP_CODE, f"-Dturn={10 * SLOWDOWN}", "Ratio", uid=ALICE)
    with perf.recording(scratch / "perf.data", jvm.pid):
        jvm.ask(1200)
    judge = own_judge(version, jvm.pid)
    our_map(daemon, jvm.pid)
    assert jvm.finish() == 0
    daemon.sync()
    assert perf.rightly_named_share(scratch / "perf.data", judge) >= 0.99
    perf.assert_three_to_one(perf.report(scratch / "perf.data"), r"Ratio\.heavy", r"Ratio\.light")


def test_plain_perf_names_the_samples_of_javac(daemon, scratch):
    jvm = java.javac(25, scratch, KEEP_CODE)
    with perf.recording(scratch / "perf.data", jvm.pid):
        compile_once(jvm)
    judge = own_judge(25, jvm.pid)
    our_map(daemon, jvm.pid)
    assert perf.rightly_named_share(scratch / "perf.data", judge) >= 0.99


def test_map_of_a_short_lived_jvm_is_whole_after_it_has_gone(daemon, scratch):
    command = (java.tool(25, "java"), BLOCKING, KEEP_CODE, "-cp", java.classes(), "Ratio")
    data, own = scratch / "perf.data", scratch / "own.map"
    telling_pid = ("sh", "-c", 'echo $$; exec "$0" "$@"')
    child = Child(perf.PERF, "record", "-g", *perf.SAMPLING, "-o", data, *telling_pid, *command)
    pid = int(child.read())
    assert (child.read(), child.ask(800)) == ("ready", "done")
    jcmd(25, pid, "Compiler.perfmap", own)
    os.kill(pid, signal.SIGKILL)  # so that it runs no code that is newer than its list
    child.process.wait(PATIENCE)
    daemon.sync()
    assert perf.rightly_named_share(data, perf.names_by_address(parse_map(own.read_text()))) >= 0.99
    assert perf.report(data)[HEAVY] > 500


def test_rundown_repairs_the_table_after_the_ring_overflows(scratch):
    daemon = Daemon("--ring-size", "128K")
    jvm = java.javac(17, scratch, *SMALL_CACHE, classes="HashMap")
    daemon.sync()
    with daemon.paused():
        compile_once(jvm)

    def list_ours():
        daemon.sync()
        return set(as_entries(compiled(jvm.pid)))

    (theirs, blobs), ours = between_equal_lists(lambda: dump_and_count(17, jvm.pid), list_ours)
    assert len(theirs) > 500
    assert theirs - ours == set()
    assert len(ours) <= blobs
    described = daemon.describe(jvm.pid)
    assert described["dropped"] > 1000
    assert described["complete"]


def test_a_dump_by_jcmd_works_for_an_ordinary_user_and_our_map_then_resumes(daemon):
    jvm = java.start(25, BLOCKING, "Ratio", uid=ALICE)
    jvm.ask(200)
    ours = daemon.map_of(jvm.pid)
    with daemon.paused():
        run(java.tool(25, "jcmd"), jvm.pid, "Compiler.perfmap", uid=ALICE)
        assert map_path(jvm.pid).read_text().startswith("0x")
    jvm.ask(200)
    assert HEAVY in {name for *_, name in ours} & {name for *_, name in our_map(daemon, jvm.pid)}
