import json
import os
import re
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import node
import pytest
from node import COMPACTING, EAGER, IN_FOREGROUND, Node
from rig import (
    ALICE,
    SLOWDOWN,
    Daemon,
    as_entries,
    jitsym,
    map_path,
    parse_map,
    run,
    status_field,
    symbols,
    wait_for,
)

SERVED = "v8,itt"
SHAPES = {
    "café latin1-é.js:1:15",
    "函数𠮷 two-byte-世界-😀.js:1:15",
    "cons /a/rope/of/several/世界/pieces/of/text.js:1:15",
    "sliced /a/slice/of/a/longer/string.js:1:17",
    "thin /a/string/that/became/thin.js:1:15",
    "external1 /an/external/string/of/bytes.js:1:20",
    "external2 /an/external/string/世界.js:1:20",
    "slicedSource sliced-source.js:3:24",
    "breaks breaks.js:6:19",
    "offsets offsets.js:11:23",
    "outer.inner.inferred inferred.js:1:57",
    "manyLocals locals.js:1:21",
    "evaluated :1:20",
}

each_version = pytest.mark.parametrize("version", node.VERSIONS)


@contextmanager
def stopped(child):
    """Stops it while no thread is compiling or collecting, so that two listings can be compared."""

    def of_threads(name):
        return [(task / name).read_text() for task in Path(f"/proc/{child.pid}/task").iterdir()]

    def stack_pointers():
        """A thread that is running has none."""
        return [call.split()[-2:-1] for call in of_threads("syscall")]

    def stop_if_idle():
        child.process.send_signal(signal.SIGCONT)
        wait_for(lambda: all(") S " in stat for stat in of_threads("stat")))
        asleep = stack_pointers()
        child.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: all(") T " in stat for stat in of_threads("stat")))
        return all(asleep) and stack_pointers() == asleep

    wait_for(stop_if_idle)
    yield
    child.process.send_signal(signal.SIGCONT)


def table(daemon, pid, freed=False):
    daemon.sync()
    return symbols(pid, *(("--method", "*") if freed else ()))


def fresh_walk(daemon, pid):
    """What a new daemon finds, once this one has stopped."""
    daemon.stop()
    daemon = Daemon()
    assert daemon.describe(pid)["complete"], daemon.log()
    return symbols(pid)


def names(listed):
    return {symbol["name"] for symbol in listed}


def method_ids(listed):
    return {(s["start"], s["name"], s["method"]) for s in listed if s["kind"] == "function"}


def churned(listed):
    return {entry for entry in as_entries(listed) if re.match(r"JS:\^(kept|dropped)", entry[2])}


def own_map(pid):
    """The compiled code in V8's map whose range it has not reused, by address."""
    uncompiled = r"Builtin:|BytecodeHandler:|(JS|Script|Eval):~|(Script|Eval):? "
    live, taken = {}, set()
    for start, size, name in reversed(parse_map(map_path(pid).read_text(errors="replace"))):
        if not re.match(uncompiled, name):
            blocks = range(start // 64, (start + size + 63) // 64)
            if taken.isdisjoint(blocks):
                live[start] = (size, name)
            taken.update(blocks)
    return live


def comparable(name):
    """Without what is known to differ: a wrapper's signature, and the end of a very long name."""
    return re.sub(r"(js-to-wasm|wasm-to-js):\w*:\w*", r"\1", name)[:1000]


def compare(theirs, listed):
    """Their entries that we have, and those for which we have another."""
    ours = {start: (size, name) for start, size, name in as_entries(listed)}
    pairs = [(theirs[start], ours[start]) for start in theirs.keys() & ours.keys()]
    wrong = [(a, b) for a, b in pairs if (a[0], comparable(a[1])) != (b[0], comparable(b[1]))]
    return len(pairs) - len(wrong), wrong


def assert_has_all_kinds(listed):
    by_name = {re.sub(r"^JS:o?[\^+*]'?", "", symbol["name"]): symbol for symbol in listed}
    assert SHAPES - by_name.keys() == set()
    breaks = by_name["breaks breaks.js:6:19"]
    assert (breaks["file"], breaks["line"], breaks["column"]) == ("breaks.js", 6, 19)
    (long,) = (name for name in by_name if name.startswith("long /"))
    assert re.fullmatch(r"long /node_modules/.*\[\.\.\.\].*/deep/index\.js:1:15", long)
    regexps = " ".join(symbol["name"] for symbol in listed if symbol["kind"] == "regexp")
    assert all(pattern in regexps for pattern in (r"a+b\d", "é+[/]世", "/escaped+"))
    assert by_name["JS:spin_世-1-turbofan"]["tier"] == "turbofan"
    assert by_name["JS:wasm-function[2]-2-liftoff"]["tier"] == "liftoff"
    assert by_name["Stub:js-to-wasm"]["kind"] == "stub"
    assert any(name.startswith("JS:wasm-to-js-") for name in by_name)
    assert any(name.startswith("inWorker inWorker.js:") for name in by_name)


@pytest.mark.parametrize("version", [*node.VERSIONS, 25])
def test_table_and_walk_agree_with_the_map_that_an_ordinary_user_has_v8_write(version, daemon):
    flags = ("--perf-basic-prof", "--expose-gc", "--expose-externalize-string")
    child = Node(version, *flags, *IN_FOREGROUND, uid=ALICE)
    daemon.sync()
    child.do("shapes.run()")
    child.do("wasm.heat(globalThis.instance = wasm.make('spin_世'))")
    child.do("worker(`kept.push(spinner('inWorker')); for (let i = 0; i < 999; i++) kept[0](1e4)`)")
    child.do("ratio(3)")
    compiles = version in node.VERSIONS and SLOWDOWN == 1
    if compiles:
        child.tsc()
    # A long loop is replaced on the stack. From Node 24 Maglev does that, unless it is told not to.
    child.do("kept.push(spinner('firstLoop')), kept.at(-1)(1e7)")
    if version >= 24:
        child.do("require('v8').setFlagsFromString('--no-maglev-osr')")
        child.do("kept.push(spinner('secondLoop')), kept.at(-1)(1e7)")
    wait_for(lambda: "spin_世-1-turbofan" in " ".join(names(table(daemon, child.pid))))

    with stopped(child):
        theirs, live = own_map(child.pid), table(daemon, child.pid)
        ours = table(daemon, child.pid, freed=True)
        assert daemon.status()["dropped"] == 0
        walked = fresh_walk(daemon, child.pid)
    right, wrong = compare(theirs, ours)
    found, found_wrong = compare(theirs, walked)
    print(f"Node {version}: {right} of {len(theirs)}; a walk: {found} of {len(live)} not freed")
    assert (wrong, found_wrong) == ([], [])
    assert min(len(theirs), found) > (1000 if compiles else 100)
    assert right == len(theirs)
    assert_has_all_kinds(ours)
    assert_has_all_kinds(walked)

    # A walk gives a function the id that its events did, and each function has its own.
    assert len(method_ids(walked)) > 100
    assert method_ids(walked) - method_ids(ours) == set()
    heavy = [symbol for symbol in ours if symbol.get("file") == "heavy.js"]
    (method,) = {symbol["method"] for symbol in heavy}
    assert [symbol for symbol in ours if symbol.get("method") == method] == heavy
    tiers = {symbol["tier"] for symbol in ours}
    assert {"sparkplug", "turbofan", "turbofan-osr"} <= tiers
    assert version < 24 or {"maglev", "maglev-osr"} <= tiers

    # Its map is still its own: builtins come first, and it goes on writing there.
    child.do("for (let i = 0, f = spinner('afterwards'); i < 999; i++) f(1e4)")
    text = map_path(child.pid).read_text(errors="replace")
    assert re.match(r"\w+ \w+ Builtin:", text)
    assert "afterwards.js" in text
    assert "\0" not in text
    assert child.finish() == 0


def test_a_walk_names_code_that_a_background_compiler_has_yet_to_announce(daemon, scratch):
    """Maglev places code from its own thread, but V8 tells of it only when it is installed.

    Until then a walk is ahead of the events, which may still show the range's last owner.
    """
    natives = ("--allow-natives-syntax", "--optimize-on-next-call-optimizes-to-maglev")
    child = Node(26, "--perf-basic-prof", "--always-sparkplug", *natives, cwd=scratch)
    daemon.sync()
    child.send("stopBeforeInstalling()")
    os.waitid(os.P_PID, child.pid, os.WSTOPPED)
    told, theirs = table(daemon, child.pid, freed=True), own_map(child.pid)
    walked = fresh_walk(daemon, child.pid)
    child.process.send_signal(signal.SIGCONT)
    function = json.loads(child.read())

    def versions(listed):
        return {s["tier"]: s for s in listed if f"{function} {function}.js:" in s["name"]}

    told, walked = versions(told), versions(walked)
    assert (told.keys(), walked.keys()) == ({"sparkplug"}, {"sparkplug", "maglev"})
    assert walked["maglev"]["method"] == told["sparkplug"]["method"]
    ((start, size, name),) = as_entries([walked["maglev"]])
    assert theirs.get(start) != (size, name)
    assert own_map(child.pid)[start] == (size, name)


def test_functions_at_the_same_place_in_two_workers_have_their_own_method_ids(daemon):
    """Each isolate numbers its scripts from the same start."""
    child = Node(24, *EAGER)
    daemon.sync()
    for name in ("twinA", "twinB"):
        child.do(f"worker(`kept.push(spinner('{name}')), kept[0](1)`)")
    twins = [s for s in table(daemon, child.pid) if s["name"].startswith("JS:^twin")]
    assert names(twins) == {"JS:^twinA twinA.js:1:16", "JS:^twinB twinB.js:1:16"}
    assert len({symbol["method"] for symbol in twins}) == 2


@each_version
def test_table_follows_code_that_is_moved_and_freed(version, daemon):
    Node(version)  # so that the probes are in first, and the table is made by events
    daemon.sync()
    child = Node(version, *COMPACTING)
    daemon.sync()
    child.do("churn(600)")
    before = {s["name"]: s["start"] for s in table(daemon, child.pid, freed=True)}
    for _ in range(3):
        child.do("churn(300), collect().then(collect)")
    with stopped(child):
        ours = table(daemon, child.pid)
        assert daemon.status()["dropped"] == 0
        walked = fresh_walk(daemon, child.pid)

    kept = [s for s in walked if s["name"].startswith("JS:^kept")]
    assert len(kept) == 500
    for symbol in kept:
        serial = int(re.search(r"\d+", symbol["name"])[0])
        assert (symbol["file"], symbol["line"]) == (f"kept{serial}.js", serial % 7 + 1)
    assert sum(before.get(s["name"], s["start"]) != s["start"] for s in kept) >= 100
    assert set(as_entries(walked)) == set(as_entries(ours))
    assert sum(name.startswith("JS:^dropped") for name in before) >= 100
    assert [name for name in names(ours) if name.startswith("JS:^dropped")] == []


@each_version
def test_code_that_dies_in_place_is_marked_as_freed(version, daemon):
    child = Node(version, *EAGER, "--no-compact")
    daemon.sync()
    child.do("churn(300), void wasm.heat(wasm.make('gone'), 1)")
    child.do("worker('churn(30)').then(() => kept.pop().terminate())")

    def live(pattern):
        return sum(bool(re.match(pattern, s["name"])) for s in table(daemon, child.pid))

    wait_for(lambda: child.do("collect()") or live(r"JS:(\^dropped|gone)") == 0)
    assert live(r"JS:\^kept") == 100
    assert "JS:gone-1-liftoff" in names(table(daemon, child.pid, freed=True))
    with stopped(child):
        assert churned(table(daemon, child.pid)) == churned(fresh_walk(daemon, child.pid))


def test_each_process_of_a_cluster_has_its_own_names(daemon):
    parent = Node(22, *IN_FOREGROUND)
    code = "kept.push(spinner('in' + process.pid)); for (let i = 0; i < 999; i++) kept[0](1e4)"
    pids = parent.do(f'Promise.all([child("{code}"), child("{code}")])')
    assert len(set(pids)) == 2
    for pid in pids:
        found = {re.search(r"in(\d+)\.js|$", name)[1] for _, _, name in daemon.map_of(pid)}
        assert found == {str(pid), None}


def test_a_large_heap_is_walked_in_bounded_memory_while_other_events_flow():
    daemon = Daemon("--ring-size", "128K")
    other, child = daemon.minijit(), Node(22, *EAGER, "--max-old-space-size=2000")
    daemon.sync()
    with daemon.paused():  # which loses the events, so that a walk has to find it all
        child.do("for (let i = 1; i <= 10; i++) churn(150), grow(50 * i)")
    kept = 500

    def is_walking():
        return not daemon.describe(child.pid)["complete"]

    def event_overtakes_walk():
        """A walk may end before it can be seen, so each try that is too late causes another."""
        nonlocal kept
        wait_for(lambda: daemon.describe(child.pid)["dropped"] > dropped[-1])
        began = is_walking()
        entry = other.load(0, 32, f"meanwhile{kept}")
        wait_for(lambda: entry in as_entries(symbols(other.pid)))
        if began and is_walking():
            return True
        daemon.sync()
        dropped.append(daemon.describe(child.pid)["dropped"])
        with daemon.paused():
            child.do("churn(900)")
        kept += 300
        return False

    dropped = [0]
    wait_for(event_overtakes_walk)
    assert sum(name.startswith("JS:^kept") for name in names(table(daemon, child.pid))) == kept
    assert daemon.describe(child.pid)["complete"]
    peak = status_field(daemon.pid, "VmHWM") // 1024
    print(f"the daemon's peak: {peak} MB")
    assert peak < 128


def test_a_walk_repairs_the_table_after_the_ring_overflows():
    daemon = Daemon("--ring-size", "128K")
    child = Node(24, *COMPACTING)
    daemon.sync()
    with daemon.paused():
        child.do("churn(900), gc(), gc()")
    with stopped(child):
        ours = table(daemon, child.pid)
        assert daemon.describe(child.pid)["dropped"] > 500
        assert set(as_entries(ours)) == set(as_entries(fresh_walk(daemon, child.pid)))
    assert sum(name.startswith("JS:^kept") for name in names(ours)) == 300


@pytest.mark.parametrize("first", ["daemon", "node"])
def test_builtins_that_v8_copies_to_anonymous_memory_are_named(first, scratch):
    """V8 cannot map them from a file that it cannot open by its path."""
    libnode = Path(shutil.copy(node.library(22), scratch))
    daemon = Daemon() if first == "daemon" else None
    scratch.chmod(0o700)
    with libnode.open("rb") as file:
        fd = file.fileno()

        def start():
            """Now and then its code lies near enough to the library's, and it copies nothing."""
            child = Node(22, libnode=f"/proc/self/fd/{fd}", uid=ALICE, pass_fds=[fd])
            mappings = Path(f"/proc/{child.pid}/maps").read_text()
            return re.search(r" r-xp \w+ 00:00 0 *\n", mappings) and child

        child = wait_for(start)
        if daemon:  # the first process to map a file starts before its probes are in
            daemon.sync()
            child = wait_for(start)
    ours = {s["name"]: s for s in table(daemon or Daemon(), child.pid)}
    symbol = ours["Builtin:ArrayPrototypeJoin"]
    listing = run("nm", "-S", node.library(22)).stdout
    address, size = re.search(r"\n(\w+) (\w+) t Builtins_ArrayPrototypeJoin\n", listing).groups()
    with open(f"/proc/{child.pid}/mem", "rb", 0) as memory, node.library(22).open("rb") as file:
        memory.seek(int(symbol["start"], 16))
        file.seek(int(address, 16))
        assert memory.read(symbol["size"]) == file.read(int(size, 16))


def claim_pointer_compression(libnode):
    address = re.search(r"\n(\w+) . v8dbg_TaggedSize\n", run("nm", libnode).stdout)[1]
    segments = re.findall(r"LOAD +(\w+) (\w+)", run("readelf", "-lW", libnode).stdout)
    starts = [(int(start, 16), int(offset, 16)) for offset, start in segments]
    start, offset = max(pair for pair in starts if pair[0] <= int(address, 16))
    with libnode.open("r+b") as file:
        file.seek(int(address, 16) - start + offset)
        file.write(bytes([4]))


@pytest.mark.parametrize(
    ("version", "alter", "reason"),
    [
        (18, lambda libnode: None, "V8 10.2 is not supported"),
        (24, claim_pointer_compression, "pointer compression"),
    ],
    ids=["old", "compressed"],
)
def test_an_unsupported_build_is_reported_and_left_alone(version, alter, reason, daemon, scratch):
    libnode = Path(shutil.copy(node.library(version), scratch))
    alter(libnode)
    child = Node(version, libnode=libnode)
    daemon.sync()
    child.do("ratio(1)")
    daemon.sync()
    (runtime,) = daemon.describe(child.pid)["runtimes"]
    assert not runtime["supported"]
    assert reason in runtime["reason"]
    assert daemon.status()["events"] == 0
    assert not map_path(child.pid).exists()
    result = jitsym("doctor", libnode, check=False)
    assert result.returncode == 1
    assert reason in result.stdout
