""".NET's code that has no image, is freed again, or lies in a composite image; newer releases."""

import functools
import re

import dotnet
import perf
import pytest
from rig import (
    WORKLOADS,
    Child,
    Daemon,
    as_entries,
    breakpoints,
    code_mappings,
    jitsym,
    symbols,
    wait_for,
)

SERVED = "coreclr"
EMITTED = re.compile(r"\[(Made\w+|Growing|ProxyBuilder|Microsoft\.GeneratedCode)\]|Space\.Outer")

each_version = pytest.mark.parametrize("version", dotnet.VERSIONS)


@functools.cache
def program():
    return dotnet.build("Emitted", WORKLOADS / "Emitted.cs")


def start(version, oracle, daemon=None, **variables):
    environment = dotnet.variables(oracle) | variables
    child = Child(dotnet.root(version) / "dotnet", program(), env=environment)
    assert child.read() == "ready"
    if daemon:
        daemon.sync()
        assert not daemon.describe(child.pid)["polled"]
    return child


def do(child, *commands):
    for command in commands:
        assert child.ask(command) == "done"


def own_methods(oracle, pid, pattern):
    """The runtime's names that match, by their range."""
    logged = dotnet.own_list(oracle, pid)
    return {(start, size): name for start, size, name in logged if re.search(pattern, name)}


def by_range(entries):
    return {(start, size): name for start, size, name in entries}


def assert_named(theirs, entries, label):
    ours = by_range(entries)
    different = [(name, ours.get(key)) for key, name in theirs.items() if ours.get(key) != name]
    print(f"{label}: {len(theirs)} methods, {len(different)} differ")
    assert different == []


def assert_has_all_kinds(theirs):
    for part in (
        "XmlSerializationWriterOrder::",
        "::Find(",
        r"+In\,nér]::Hold(",
        "::Takes",
        "::Global(",
    ):
        assert any(part in name for name in theirs.values()), part
    assert any(name.endswith("::Slow()[MinOptJitted]") for name in theirs.values())


@each_version
def test_emitted_types_have_the_runtimes_names_by_event_and_by_rundown(version, daemon, scratch):
    child = start(version, scratch, daemon)
    # The second `grow` takes the module past 64 KiB of strings, where its tables are rewritten.
    do(child, "libraries", "shapes A Run", "shapes B RunAndCollect", "grow a 20 0", "grow b 300 9")
    theirs = own_methods(scratch, child.pid, EMITTED)
    assert_has_all_kinds(theirs)
    assert len(theirs) > 350
    assert_named(theirs, daemon.map_of(child.pid), f".NET {version}, events")

    daemon.stop()
    dotnet.forget()
    daemon = Daemon()
    assert_named(theirs, daemon.map_of(child.pid), f".NET {version}, rundown")
    # The module is now larger than what a probe may send at once.
    do(child, "grow c 20 0")
    assert_named(own_methods(scratch, child.pid, EMITTED), daemon.map_of(child.pid), "after it")


@each_version
def test_emitted_names_survive_an_unload_and_an_exit_before_the_daemon_looks(
    version, daemon, scratch
):
    child = start(version, scratch, daemon)
    with daemon.paused():
        do(child, "libraries", "grow a 20 0", "grow b 100 9")
        for tag in "ABC":
            do(child, f"shapes {tag} RunAndCollect", f"drop {tag}")
        child.send("exit")
        assert child.finish() == 0
    kept = dotnet.last_owners(own_methods(scratch, child.pid, "^(?!stub )"))
    theirs = {key: name for key, name in kept.items() if EMITTED.search(name)}
    assert_has_all_kinds(theirs)
    assert_named(theirs, daemon.map_of(child.pid), f".NET {version}, after its exit")


def test_emitted_names_are_repaired_after_the_ring_overflows(scratch):
    daemon = Daemon("--ring-size", "128K")
    child = start(9, scratch, daemon)
    do(child, "grow a 5 0")
    with daemon.paused():
        do(child, "grow b 200 9")
    daemon.sync()
    do(child, "grow c 5 0")
    assert_named(own_methods(scratch, child.pid, EMITTED), daemon.map_of(child.pid), "repaired")
    assert daemon.describe(child.pid)["dropped"] > 0


def listed_as_live(daemon, pid):
    daemon.sync()
    return by_range(as_entries(symbols(pid)))


def make_collectible_code(child, tag, scratch):
    """Returns the workload's tags for it."""
    plugin = scratch / f"{tag}.dll"
    plugin.write_bytes(dotnet.plugin().replace(b"AAAA", tag.encode()))
    do(child, f"dynamics {tag}d", f"plugin {tag}p {plugin}", f"large {tag}l")
    do(child, f"shapes {tag}s RunAndCollect")
    return [tag + kind for kind in "dpls"]


def is_freed(daemon, child, tags, part):
    """Collects garbage, and tells whether each name with that part has been taken off."""
    do(child, *(f"drop {tag}" for tag in tags))
    return not any(part in name for name in listed_as_live(daemon, child.pid).values())


def unmapped(pid, entries):
    """Those at whose start the kernel has no mapping."""
    found = re.findall(r"^(\w+)-(\w+) ", dotnet.mappings(pid), re.MULTILINE)
    ranges = [range(int(start, 16), int(end, 16)) for start, end in found]
    return {key: name for key, name in entries.items() if not any(key[0] in r for r in ranges)}


@each_version
@pytest.mark.parametrize("learnt", ["by event", "by rundown"])
def test_freed_code_loses_its_name_and_its_neighbours_keep_theirs(version, learnt, scratch):
    daemon = Daemon() if learnt == "by event" else None
    child = start(version, scratch, daemon)
    doomed = make_collectible_code(child, "Gone", scratch)
    make_collectible_code(child, "Kept", scratch)
    daemon = daemon or Daemon()
    theirs = own_methods(scratch, child.pid, r"^(?!stub ).*(?<!\[PreJIT\])$")
    gone = {key: name for key, name in theirs.items() if "Gone" in name}
    assert len(gone) > 100
    assert listed_as_live(daemon, child.pid).items() >= gone.items()

    wait_for(lambda: is_freed(daemon, child, doomed, "Gone"))
    live = listed_as_live(daemon, child.pid)
    # The runtime's stubs for reflection are dynamic methods too, which go with what they call.
    kept = {key: name for key, name in theirs.items() if not re.search("Gone|InvokeStub_", name)}
    assert sum("Kept" in name for name in kept.values()) == len(gone)
    assert live.items() >= kept.items()
    # No name is left on the assemblies' stubs either.
    assert unmapped(child.pid, live) == {}
    addresses = (hex(start) for start, _ in gone)
    answers = jitsym("lookup", child.pid, *addresses, check=False).stdout
    assert len(answers.splitlines()) == len(gone)
    assert "Gone" not in answers
    print(f".NET {version}: {len(gone)} methods freed, {len(kept)} kept")

    # Their addresses serve again.
    make_collectible_code(child, "Next", scratch)
    later = own_methods(scratch, child.pid, "Next(d_|l|s|::)")
    assert {start for start, _ in later} & {start for start, _ in gone}
    assert listed_as_live(daemon, child.pid).items() >= later.items()


def test_without_w_xor_x_dynamic_methods_are_freed_and_no_live_code_is(daemon, scratch):
    child = start(10, scratch, daemon, DOTNET_EnableWriteXorExecute="0")
    doomed = make_collectible_code(child, "Gone", scratch)
    make_collectible_code(child, "Kept", scratch)
    assert "doublemapper" not in dotnet.mappings(child.pid)
    assert sum("::Goned_" in name for name in listed_as_live(daemon, child.pid).values()) == 50
    wait_for(lambda: is_freed(daemon, child, doomed, "::Goned_"))
    kept = own_methods(scratch, child.pid, "Kept")
    assert listed_as_live(daemon, child.pid).items() >= kept.items()


@each_version
def test_code_in_a_composite_image_has_no_name_and_status_says_why(version, daemon, scratch):
    component, composite = dotnet.split_into_composite(version, scratch)
    child = start(version, scratch, daemon)
    jitsym("sync", "--detail")  # for the precompiled methods
    assert daemon.runtime_of(child.pid)["note"] is None
    do(child, f"masks {component}")
    ((low, high, _),) = code_mappings(child.pid, composite)
    ((address, _),) = own_methods(scratch, child.pid, r"::CreateMask\(int32\)\[PreJIT\]")
    assert low <= address < high

    for label in ("events", "rundown"):
        theirs = own_methods(scratch, child.pid, "^(?!stub )")
        others = {key: name for key, name in theirs.items() if not low <= key[0] < high}
        entries = daemon.map_of(child.pid)
        assert_named(others, entries, f".NET {version}, {label}, beside the image")
        assert [name for at, size, name in entries if at < high and at + size > low] == []
        assert re.search("composite.*DOTNET_ReadyToRun=0", jitsym("status").stdout)
        assert daemon.describe(child.pid)["skipped"] > 0
        if label == "events":
            daemon.stop()
            dotnet.forget()
            daemon = Daemon()

    advised = start(version, scratch, daemon, DOTNET_ReadyToRun="0")
    do(advised, f"masks {component}")
    (mask,) = own_methods(scratch, advised.pid, "::CreateMask").items()
    assert mask in by_range(daemon.map_of(advised.pid)).items()
    assert daemon.runtime_of(advised.pid)["note"] is None


def test_a_newer_release_is_left_alone_and_the_remedy_in_status_works(daemon, scratch):
    executable = dotnet.publish(10, scratch, single_file=False)
    library = executable.with_name("libcoreclr.so")
    library.write_bytes(library.read_bytes().replace(b"@(#)Version 10.", b"@(#)Version 11."))
    child = dotnet.start(10, executable=executable)
    daemon.sync()
    reason = daemon.runtime_of(child.pid)["reason"]
    assert re.match(r"CoreCLR 11\.[\d.]+ is not supported.*does not publish", reason)
    assert breakpoints(child.pid, library) == []

    remedy = dict(re.findall(r"(DOTNET_\w+)=(\d)", reason))
    advised = Child(executable, env=dotnet.variables() | remedy)
    assert advised.read() == "ready"
    with perf.recording(scratch / "data", advised.pid):
        advised.ask("dynamics 1 1000000000")
    daemon.sync()
    ((hottest, _),) = perf.report(scratch / "data").most_common(1)
    assert hottest.endswith("dynamicClass::brief_0(int64)[Optimized]")
