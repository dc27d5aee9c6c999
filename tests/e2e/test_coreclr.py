import re
import struct

import dotnet
import pytest
from rig import Daemon, as_entries, jitsym, read_map, symbols, wait_for

SERVED = "coreclr"
TIERS = {
    "QuickJitted": "tier0",
    "InstrumentedTier": "tier0-instrumented",
    "OptimizedTier1OSR": "tier1-osr",
    "InstrumentedTierOptimized": "tier1-instrumented",
    "OptimizedTier1": "tier1",
    "Optimized": "optimized",
    "MinOptJitted": "minopt",
    "PreJIT": "readytorun",
}
HOT = "int64 [Managed] Work.Managed::Hot(int32,bool)"

each_version = pytest.mark.parametrize("version", dotnet.VERSIONS)


def methods(entries):
    """By their range, at its last use."""
    return {(start, size): name for start, size, name in entries if not name.startswith("stub ")}


def own_methods(oracle, pid):
    return methods(dotnet.own_list(oracle, pid))


def start_probed(daemon, version, *arguments, **options):
    child = dotnet.start(version, *arguments, **options)
    daemon.sync()
    assert not daemon.describe(child.pid)["polled"]
    return child


def both_lists(daemon, oracle, pid):
    """The runtime's methods, and then our symbols. It goes on compiling in the background."""
    theirs = own_methods(oracle, pid)
    daemon.sync()
    return theirs, symbols(pid)


def assert_agree(theirs, ours, label):
    """Each of the runtime's methods has our range and our name, which ends in the tier."""
    assert len(theirs) > 250
    different = [(name, ours.get(key)) for key, name in theirs.items() if ours.get(key) != name]
    print(f"{label}: {len(theirs)} ranges, {len(different)} differ", *different[:9], sep="\n")
    assert different == []


def write_plugin(directory, tag):
    path = directory / f"{tag}.dll"
    path.write_bytes(dotnet.plugin().replace(b"AAAA", tag.encode()))
    return path


def versions_of(pid, pattern):
    """The first version in each tier."""
    newest_first = sorted(symbols(pid, "--method", pattern), key=lambda s: s["time"], reverse=True)
    return {symbol["tier"]: symbol for symbol in newest_first}


def tiers_by_start(listed):
    return {symbol["start"]: symbol["tier"] for symbol in listed}


def unlisted_names(ours, oracle, pid):
    """Those that the runtime leaves out. It lists a compiled method just after our probe fires."""

    def attempt():
        names = {ours[key] for key in ours.keys() - own_methods(oracle, pid).keys()}
        return all(name.endswith("[PreJIT]") for name in names) and [names]

    return wait_for(attempt)[0]


@each_version
def test_events_and_rundown_agree_with_the_runtime_on_the_compiler(version, daemon, scratch):
    child = start_probed(daemon, version, scratch)
    assert child.ask("shapes") == "0"
    assert child.ask(f"plugin bytes {write_plugin(scratch, 'Kept')} keep") == "done"
    assert child.ask(dotnet.compile_command(version, scratch)) == "0"

    logged, extra = dotnet.own_list(scratch, child.pid), []
    for label in ("events", "rundown"):
        theirs, listed = both_lists(daemon, scratch, child.pid)
        ours = methods(as_entries(listed))
        assert len(theirs) > 10000
        assert_agree(theirs, ours, f".NET {version}, {label}")
        # The runtime leaves precompiled P/Invoke stubs out of its list, and not out of its maps.
        extra.append(unlisted_names(ours, scratch, child.pid))
        assert extra[-1] == extra[0]
        assert any("ModuleHandle::ResolveType(" in name for name in extra[-1])
        shapes = {n for n in theirs.values() if re.search(r"\[Managed\]|Kept|\[,\]", n)}
        assert len(shapes) > 15
        assert shapes <= set(ours.values())
        for symbol in listed:
            suffix = re.search(r"\[(\w+)\]$", symbol["name"])
            assert symbol["tier"] == (TIERS[suffix[1]] if suffix else "")
            assert symbol["kind"] == ("stub" if symbol["name"].startswith("stub ") else "function")
        assert methods(read_map(child.pid)).items() >= theirs.items()
        described = daemon.describe(child.pid)
        assert (described["complete"], described["dropped"]) == (True, 0)
        if label == "events":
            dotnet.assert_stubs_covered(child.pid, logged, as_entries(listed))
            daemon.stop()
            dotnet.forget()
            daemon = Daemon()


@each_version
def test_each_version_of_a_method_has_its_tier_and_its_il_offsets(version, daemon):
    child = start_probed(daemon, version)
    first = child.ask("tiers").split()

    def frames(among, name):
        return [frame for frame in among if frame.startswith(f"{name},")]

    def reach_tier1():
        child.ask("tiers")
        daemon.sync()
        return "tier1" in versions_of(child.pid, HOT)

    wait_for(reach_tier1)
    later = wait_for(lambda: frames(set(child.ask("tiers").split()) - set(first), "Hot"))
    hot = versions_of(child.pid, HOT)
    assert set(hot) == {"tier0", "tier0-instrumented", "tier1-osr", "tier1"}
    assert len({symbol["method"] for symbol in hot.values()}) == 1
    assert hot["tier0"]["time"] < hot["tier0-instrumented"]["time"] < hot["tier1"]["time"]
    text = jitsym("symbols", child.pid, "--method", "Managed::Hot").stdout
    assert all(symbol["start"].removeprefix("0x") in text for symbol in hot.values())

    def check(frame, symbol):
        """The runtime gives a return address, and the IL offset of the call before it."""
        _, native, il = frame.split(",")
        answer = jitsym("lookup", child.pid, hex(int(symbol["start"], 16) + int(native) - 1)).stdout
        return answer.split("\t")[1:] == [
            f"{symbol['name']}+{int(native) - 1:#x}",
            f"IL_{int(il):04x}\n",
        ]

    # The first call begins in tier 0, and is replaced on stack between its two notes.
    before_loop, after_loop, *_ = frames(first, "Hot")
    assert check(before_loop, hot["tier0"])
    assert check(after_loop, hot["tier1-osr"])
    assert not check(after_loop, hot["tier0"])
    assert all(check(frame, hot["tier1"]) for frame in later)
    for name in ("ViaFactory", "ExecutionAndPublication", "CreateValue"):
        precompiled = versions_of(child.pid, f"System.Lazy`1[System.Int32]::{name}(")
        assert any(check(frames(first, name)[0], symbol) for symbol in precompiled.values())

    daemon.sync()
    seen_live = symbols(child.pid, "--method", HOT)
    daemon.stop()
    dotnet.forget()
    Daemon()
    found = symbols(child.pid, "--method", HOT)
    assert {symbol["rundown"] for symbol in found} == {True}
    assert tiers_by_start(found) == tiers_by_start(seen_live)


@each_version
def test_methods_that_are_compiled_during_a_rundown_have_their_tier(version, scratch):
    child = dotnet.start(version, scratch)
    assert child.ask("storm") == "done"

    def storm_names():
        return [name for name in own_methods(scratch, child.pid).values() if "::StormSum" in name]

    wait_for(lambda: len(storm_names()) > 5000)  # they fill several code heaps
    daemon = Daemon()
    assert child.ask("calm") == "done"
    theirs, listed = both_lists(daemon, scratch, child.pid)
    assert {name.endswith("[Optimized]") for name in storm_names()} == {True}
    assert_agree(theirs, methods(as_entries(listed)), "in a storm")


@each_version
def test_names_survive_an_unload_and_an_exit_before_the_daemon_looks(version, daemon, scratch):
    child = start_probed(daemon, version, scratch)
    jitsym("sync", "--detail")  # for the precompiled methods
    plugins = [(how, f"{how[0]}{n:03}") for n in range(4) for how in ("bytes", "file")]
    with daemon.paused():
        for how, tag in plugins:
            assert child.ask(f"plugin {how} {write_plugin(scratch, tag)}") == "done"
        assert (child.ask("shapes"), child.ask("throws")) == ("0", "FileNotFoundException")
        child.send("exit")
        assert child.finish() == 0
    ours = methods(daemon.map_of(child.pid))
    theirs = dotnet.last_owners(own_methods(scratch, child.pid))
    assert len(theirs) > 300
    assert any("Plugf003" in name for name in theirs.values())
    assert {key: ours.get(key) for key in theirs} == theirs


@each_version
def test_an_unloaded_assembly_does_not_lend_its_names_to_the_next(version, daemon, scratch):
    child = start_probed(daemon, version, scratch)
    for n in range(6):
        with daemon.paused():
            assert child.ask(f"plugin bytes {write_plugin(scratch, f'n{n:03}')}") == "done"
        ours = methods(daemon.map_of(child.pid))
        theirs = {k: v for k, v in own_methods(scratch, child.pid).items() if f"n{n:03}" in v}
        assert len(theirs) >= 3
        assert {key: ours.get(key) for key in theirs} == theirs

    damaged = write_plugin(scratch, "Torn")
    damaged.write_bytes(with_endless_string(damaged.read_bytes()))
    assert child.ask(f"plugin bytes {damaged} keep") == "done"
    ours = methods(daemon.map_of(child.pid))
    (main,) = (k for k, name in own_methods(scratch, child.pid).items() if "Torn::Main" in name)
    assert ours[main] == "[PluginTorn] 0x06000001[MinOptJitted]"


def with_endless_string(image):
    """Its heap of strings lacks the final NUL, which the runtime puts up with."""
    offset, size = struct.unpack_from("<II", image, image.index(b"#Strings\0") - 8)
    end = image.index(b"BSJB") + offset + size
    return image[: end - 1] + b"x" + image[end:]


@each_version
@pytest.mark.parametrize("form", ["self-contained", "single-file"])
def test_an_application_with_its_own_runtime_is_named(version, form, daemon, scratch):
    executable = dotnet.publish(version, scratch, single_file=form == "single-file")
    running = dotnet.start(version, scratch, executable)
    assert running.ask("shapes") == "0"
    theirs, listed = both_lists(daemon, scratch, running.pid)
    assert_agree(theirs, methods(as_entries(listed)), form)
    gone = start_probed(daemon, version, scratch, executable)
    jitsym("sync", "--detail")  # for the precompiled methods
    with daemon.paused():
        assert (gone.ask("shapes"), gone.finish()) == ("0", 0)
    theirs = own_methods(scratch, gone.pid)
    assert_agree(theirs, methods(daemon.map_of(gone.pid)), form)


def test_status_and_doctor_say_that_perf_needs_more_than_the_map(daemon):
    child = dotnet.start(10)
    daemon.sync()
    assert "/memfd:doublemapper" in dotnet.mappings(child.pid)
    for command in (("status",), ("doctor", child.pid)):
        assert re.search("perf ignores maps.*jitsym record.*jitsym inject", jitsym(*command).stdout)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (b"@(#)Version 10.", b"@(#)Version 11.", "supported: .NET 8, 9 and 10"),
        (b'"MethodName"', b'"MethodNome"', "lacks DynamicMethodDesc.MethodName"),
        (b"stub<%d> %s<%s>", b"stub<%u> %s<%s>", "LogStubs cannot be found"),
        (b"MinOptJitted\0", b"%p %x %s\n\0\0\0\0", "cannot be told"),
    ],
    ids=["version", "contract", "missing", "ambiguous"],
)
def test_a_build_that_is_not_understood_is_refused(old, new, reason, scratch):
    original = dotnet.find(10, "shared/Microsoft.NETCore.App/*/libcoreclr.so").read_bytes()
    (scratch / "libcoreclr.so").write_bytes(original.replace(old, new))
    result = jitsym("doctor", scratch / "libcoreclr.so", check=False)
    assert result.returncode == 1
    assert reason in result.stdout


def test_rundown_repairs_the_table_after_the_ring_overflows(scratch):
    daemon = Daemon("--ring-size", "128K")
    child = start_probed(daemon, 9, scratch)
    with daemon.paused():
        child.ask("dynamics 1500 1")
        assert child.ask("shapes") == "0"
        assert child.ask(f"plugin bytes {write_plugin(scratch, 'Lost')} keep") == "done"
    theirs, listed = both_lists(daemon, scratch, child.pid)
    live = {key: name for key, name in theirs.items() if "brief_" not in name}
    assert_agree(live, methods(as_entries(listed)), "after an overflow")
    described = daemon.describe(child.pid)
    assert described["dropped"] > 100
    assert described["complete"]
