import functools
import re
from collections import Counter
from pathlib import Path

import mono
import perf
import pytest
from rig import Daemon, as_entries, jitsym, parse_map, read_map, run, symbols, wait_for

SERVED = "mono"
CUT = "[cut stack]"
HEAVY, LIGHT = "Warm:SpinHeavy (int)", "Warm:SpinLight (int)"
each_version = pytest.mark.parametrize("version", mono.VERSIONS)


def by_range(entries):
    return {(start, size): name for start, size, name in entries}


def names(pid, kind="function"):
    return [symbol["name"] for symbol in symbols(pid) if symbol["kind"] == kind]


def assert_agree(theirs, ours, least):
    """Each method, by address, size and name; and those trampolines that are in both."""
    methods = {key: name for key, name in theirs.items() if name.endswith(")") and ":" in name}
    assert len(methods) >= least
    assert {
        key: (name, ours.get(key)) for key, name in methods.items() if ours.get(key) != name
    } == {}
    stubs = {key: name for key, name in theirs.items() if key not in methods}
    assert "generic_trampoline_jit" in {ours.get(key) for key in stubs}
    wrong = {
        k: n for k, n in stubs.items() if ours.get(k, n) != n.replace("(null)", "(trampoline)")
    }
    print(len(methods), "methods;", sum(key in ours for key in stubs), "of", len(stubs), "stubs")
    assert {key: name for key, name in wrong.items() if key in ours} == {}


def compile_in(child, version, scratch):
    words = (mono.compiler(version), *mono.compiler_options(scratch / "out.exe"))
    mono.do(child, "compile " + " ".join(map(str, words)))


def start_probed(daemon, version, *flags, **options):
    child = mono.start(version, *flags, **options)
    daemon.sync()
    assert not daemon.describe(child.pid)["polled"]
    return child


@each_version
def test_the_names_of_a_compiler_that_has_ended_are_those_of_jitmap(version, scratch):
    daemon = Daemon("--no-maps")
    child = start_probed(daemon, version, "--jitmap", "-O=-aot")
    # What BPF alone can read has to do: the daemon sees nothing until the process is gone.
    with daemon.paused():
        compile_in(child, version, scratch)
        assert child.finish() == 0
    daemon.sync()
    ours = parse_map(jitsym("export", child.pid, "--format", "perfmap").stdout)
    assert_agree(mono.own_map(child.pid), by_range(ours), least=4000)


@each_version
@pytest.mark.parametrize("embedded", [False, True], ids=["executable", "embedded"])
def test_rundown_and_later_events_give_the_names_of_jitmap(version, embedded, scratch):
    command = mono.embedded(version) if embedded else None
    child = mono.start(version, "--jitmap", "-O=-aot", command=command)
    mono.do(child, "enter", "make early 3")
    if not embedded:
        mono.do(child, "shapes")
        compile_in(child, version, scratch)
    daemon = Daemon("--no-maps")
    mono.do(child, "shapes", "make late 3")
    daemon.sync()
    ours = by_range(as_entries(symbols(child.pid)))
    assert_agree(mono.own_map(child.pid), ours, least=500 if embedded else 4000)
    assert "Guest:OnlyInGuest ()" in ours.values()
    assert "Shapes.Overloads:Take (int[,,],byte**,string[][]&)" in ours.values()
    assert max(map(len, ours.values())) > 1500
    assert daemon.describe(child.pid)["complete"]


@each_version
@pytest.mark.parametrize("flags", [(), ("--interpreter",)], ids=["compiled", "interpreted"])
def test_an_unloaded_domain_loses_its_methods_and_no_others(version, flags):
    child = mono.start(version, *flags)
    mono.do(child, "enter")
    daemon = Daemon("--always-detail")
    kind = "interpreted" if flags else "function"
    for _ in ("found by rundown", "seen live"):
        daemon.sync()
        assert "Guest:OnlyInGuest ()" in names(child.pid, kind)
        mono.do(child, "leave")
        daemon.sync()
        assert {"Guest:OnlyInGuest ()", "Warm:Main ()"} & {*names(child.pid, kind)} == {
            "Warm:Main ()"
        }
        mono.do(child, "enter")


@each_version
def test_dynamic_methods_are_freed_and_an_overflow_is_repaired(version):
    daemon = Daemon("--ring-size", "128K", "--no-maps")
    child = start_probed(daemon, version, "--jitmap")

    def live(prefix):
        daemon.sync()
        pattern = re.compile(rf"\(wrapper dynamic-method\) object:{prefix}\d+ \(\)")
        return {(a, s): n for a, s, n in as_entries(symbols(child.pid)) if pattern.fullmatch(n)}

    mono.do(child, "make brief 100")
    assert len(live("brief")) == 100
    # The collector scans stacks conservatively, and may keep a few.
    wait_for(lambda: mono.do(child, "drop") or len(live("brief")) < 5)
    with daemon.paused():
        mono.do(child, "make kept 1500")
    assert live("kept") == {k: n for k, n in mono.own_map(child.pid).items() if ":kept" in n}
    assert len(live("kept")) == 1500
    assert daemon.describe(child.pid)["dropped"] > 100


@each_version
def test_a_rundown_misses_nothing_while_the_table_is_replaced(version):
    child = mono.start(version, "--jitmap")
    mono.do(child, "make before 2000")
    mono.do(child, "storm")
    wait_for(lambda: any(":storm" in name for name in mono.own_map(child.pid).values()))
    daemon = Daemon("--no-maps")
    mono.do(child, "calm")
    daemon.sync()
    ours = by_range(as_entries(symbols(child.pid)))
    assert_agree(mono.own_map(child.pid), ours, least=2100)
    assert daemon.describe(child.pid)["complete"]


def test_precompiled_code_keeps_its_own_symbols(daemon):
    child = start_probed(daemon, "6.12")
    mono.do(child, "ratio 1", "enter")
    ranges = [line.split() for line in Path(f"/proc/{child.pid}/maps").read_text().splitlines()]
    images = [[int(n, 16) for n in r[0].split("-")] for r in ranges if r[-1].endswith(".dll.so")]
    entries = daemon.map_of(child.pid)
    assert images
    assert HEAVY in {name for _, _, name in entries}
    assert [e for e in entries if any(low <= e[0] < high for low, high in images)] == []


@each_version
def test_interpreted_methods_are_as_many_as_mono_counts(version):
    child = mono.start(version, "--interpreter")
    mono.do(child, "ratio 1")
    count = mono.own_interpreted_count(child)
    daemon = Daemon("--always-detail")
    found = names(child.pid, "interpreted")
    assert len(found) == count > 300
    assert {HEAVY, LIGHT, "Warm:Main ()"} <= {*found}

    mono.do(child, "shapes")
    more = mono.own_interpreted_count(child)
    daemon.sync()
    found = names(child.pid, "interpreted")
    assert len(found) == more > count + 40
    assert "Shapes.Outer`1/Inner`1<char, string>:Mix<string> " in " ".join(found)
    mapped = {name for _, _, name in read_map(child.pid)}
    assert "generic_trampoline_jit" in mapped
    assert not {HEAVY, LIGHT} & mapped


@each_version
def test_plain_perf_names_the_samples_of_a_compiler(version, daemon, scratch):
    child = start_probed(daemon, version)
    with perf.recording(scratch / "data", child.pid):
        compile_in(child, version, scratch)
        mono.do(child, "ratio 300")
    daemon.sync()
    own_names = functools.cache(lambda address: mono.own_names(child, address))
    assert perf.rightly_named_share(scratch / "data", lambda leaf: own_names(leaf.address)) >= 0.99
    assert daemon.describe(child.pid)["skipped"] == 0


def user_stacks(path):
    """Names from the root to the leaf."""
    stacks = ([f.name for f in reversed(s) if f.address < 1 << 56] for s in perf.stacks(path))
    return [stack for stack in stacks if stack]


@pytest.mark.parametrize("arguments", ["6.8", "6.12", "6.8 --interpreter", "6.12 --interpreter"])
def test_the_stacks_of_a_compiler_reach_main(arguments, scratch):
    version, *flags = arguments.split()
    command = (mono.executable(version), *flags, mono.compiler(version))
    options = mono.compiler_options(scratch / "out.exe")
    environment = (f"{name}={value}" for name, value in mono.environment(version).items())
    mono.start(version)
    Daemon()
    perf.jitsym_record(
        scratch / "out", *perf.SCALED_RATE, "--", "env", *environment, *command, *options
    )
    stacks = user_stacks(scratch / "out")
    compiling = [s for s in stacks if re.search("Mono[._]CSharp", " ".join(s))]
    print(sum(s[0] == CUT for s in stacks), "of", len(stacks), "stacks are cut")
    assert sum(stack[0] == CUT for stack in stacks) <= 0.05 * len(stacks)
    assert len(compiling) > 0.5 * len(stacks) > 50
    in_main = [s for s in compiling if re.search("Driver[:_]Main", " ".join(s))]
    assert len(in_main) >= 0.99 * len(compiling)
    assert [s for s in compiling if s[0] != CUT and s not in in_main] == []


def hot_stacks(version, scratch, *flags, command=None):
    """Of a process that was warm before the daemon."""
    child = mono.start(version, *flags, command=command)
    mono.do(child, "ratio 1")
    Daemon()
    with perf.recording(scratch / "in", child.pid, *perf.SAMPLING, "--call-graph", "dwarf,8192"):
        mono.do(child, "ratio 2000")
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    perf.assert_three_to_one(perf.report(scratch / "out"), "SpinHeavy", "SpinLight")
    stacks = user_stacks(scratch / "out")
    hot = [stack for stack in stacks if stack[-1] in (HEAVY, LIGHT)]
    assert len(hot) > 0.9 * len(stacks)
    return hot


def assert_right_callers(stacks):
    def shape(stack):
        known = (re.search(r"^Warm:(\w+)|List.*(ForEach)", name) for name in stack)
        return CUT not in stack, " ".join(found[1] or found[2] for found in known if found)

    shapes = Counter(map(shape, stacks))
    right = [f"Main Ratio ForEach Both {w} Spin{w}" for w in ("Heavy", "Light")]
    assert sum(shapes[True, chain] for chain in right) >= 0.99 * len(stacks), (shapes, stacks[0])
    # A stack may be cut, but what is left of it has to be right.
    for whole, chain in shapes:
        assert chain in right if whole else any(r.endswith(chain) for r in right), shapes


@pytest.mark.parametrize("arguments", ["6.8", "6.12", "6.8 --interpreter"])
def test_three_to_one_stands_under_the_right_callers(arguments, scratch):
    version, *flags = arguments.split()
    assert_right_callers(hot_stacks(version, scratch, *flags))


def test_perfs_stack_of_an_interpreter_with_frames_on_the_heap_is_marked_as_cut(scratch):
    stacks = hot_stacks("6.12", scratch, "--interpreter")
    assert {tuple(stack) for stack in stacks} == {(CUT, HEAVY), (CUT, LIGHT)}
    assert "innermost interpreted method" in jitsym("doctor", mono.executable("6.12")).stdout


def altered(version, scratch, old, new):
    """A stripped copy, in which some bytes differ."""
    copy = scratch / "bin/mono-sgen"
    copy.parent.mkdir()
    (scratch / "lib").symlink_to(mono.prefix(version) / "lib")
    run("strip", "-o", copy, mono.executable(version))
    assert old in copy.read_bytes()
    copy.write_bytes(copy.read_bytes().replace(old, new))
    return copy


def test_doctor_names_the_debug_package_and_that_brings_the_frames_back(scratch):
    copy = altered("6.8", scratch, b"ret.vt: more values", b"ret.vt: MORE values")
    assert "mono-runtime-dbg" in jitsym("doctor", copy).stdout
    installed = scratch / "debug" / copy.relative_to("/")
    installed.parent.mkdir(parents=True)
    run("mount", "--bind", "--mkdir", scratch / "debug", "/usr/lib/debug")
    try:
        for other, fits in (("mono-boehm", False), ("mono-sgen", True)):
            run("cp", mono.prefix("6.8") / "lib/debug/usr/bin" / other, installed)
            assert ("mono-runtime-dbg" not in jitsym("doctor", copy).stdout) == fits
        assert_right_callers(hot_stacks("6.8", scratch, "--interpreter", command=[copy]))
    finally:
        run("umount", "/usr/lib/debug")


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (b"6.12.0.199\0", b"6.12.0.200\0", "mono 6.12.0.200 is supported"),
        (b"6.12.0.199\0", b"6.14.0.199\0", "Mono 6.14.0.199 is not supported; supported: 6.8 and"),
        (b"ji->d.method != NULL", b"ji->d.method != null", "JIT info table cannot be found"),
        # lea 0xb0(%rdi),%rax; ret
        (b"\x48\x8d\x87\xb0\0\0\0\xc3", b"\x48\x8d\x87\xb8\0\0\0\xc3", "have MonoClass.byval_arg"),
    ],
    ids=["stripped", "version", "hook", "layout"],
)
def test_a_stripped_build_is_supported_only_if_all_is_as_expected(old, new, verdict, scratch):
    assert verdict in jitsym("doctor", altered("6.12", scratch, old, new), check=False).stdout
