""".NET's source lines, against the runtime's own stack traces, and its names as C# spells them."""

import json
import os
import re
import shutil
import struct
import time

import dotnet
import perf
import pytest
from csharp_lines import (
    HOTTEST_LINE,
    callers_of_note,
    dotnet_program,
    line_of,
    places_in,
    record,
    start_dotnet,
)
from rig import ALICE, BOB, Daemon, jitsym, symbols, wait_for

SERVED = "coreclr"
SPIN, SPIN_PLACE = "Service::Spin(", f"/src/{HOTTEST_LINE}"


def assert_traces_agree(child, scratch):
    theirs = record(child, scratch / "out")
    ours = callers_of_note(scratch / "out")
    assert len(theirs) >= 20
    # To hidden code the runtime lends the line before it, and we give none.
    theirs = {re.sub(r"^Hidden@\S+", "Hidden", trace) for trace in theirs}
    # Where a finally block is a function of its own, the runtime leaves its frame out.
    (closing,) = (trace for trace in ours if trace.startswith("Close@"))
    assert closing.split()[1] == f"Guarded@Lines.cs:{line_of('in a finally block')}"
    assert ours - {closing} == {trace for trace in theirs if not trace.startswith("Close@")}


def report(scratch, *options):
    return jitsym("report", "-i", scratch / "out", *options).stdout


def tiers_of_callers(scratch):
    names = {frame.name for stack in perf.stacks(scratch / "out") for frame in stack}
    return {name.rsplit("[")[-1][:-1] for name in names if re.search("::(Hot|All)[(]", name)}


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_code_that_is_compiled_under_the_daemon_has_the_runtimes_lines(version, daemon, scratch):
    child = start_dotnet(version)
    assert_traces_agree(child, scratch)
    assert tiers_of_callers(scratch) >= {"QuickJitted", "OptimizedTier1OSR"}
    assert "OptimizedTier1" not in tiers_of_callers(scratch)

    def is_warm():
        child.ask("warm")
        daemon.sync()
        optimized = (s["name"] for s in symbols(child.pid) if s["tier"] == "tier1")
        return len(re.findall("Service::(Hot|All)[(]", " ".join(optimized))) == 2

    wait_for(is_warm)
    assert_traces_agree(child, scratch)
    assert "OptimizedTier1" in tiers_of_callers(scratch)


@pytest.mark.parametrize(
    ("version", "tier"), [(8, "QuickJitted"), (9, "MinOptJitted"), (10, "Optimized")]
)
def test_code_from_before_the_daemon_has_the_runtimes_lines(version, tier, scratch):
    debug_build = ("Debug", "-optimize-", "-debug:embedded") if tier == "MinOptJitted" else ()
    tiered = "0" if tier == "Optimized" else "1"
    child = start_dotnet(version, dotnet_program(*debug_build), DOTNET_TieredCompilation=tiered)
    child.ask("trace")
    Daemon()
    assert_traces_agree(child, scratch)
    assert tier in tiers_of_callers(scratch)


def test_a_precompiled_library_has_the_lines_of_its_embedded_pdb(daemon, scratch):
    library = dotnet.find(9, "sdk/*/FSharp/FSharp.Core.dll")
    (theirs,) = record(start_dotnet(9), scratch / "out", f"precompiled {library}")
    assert re.search(r" Iterate@string\.fs:\d+ ", theirs)
    assert callers_of_note(scratch / "out") == {theirs}
    names = {frame.name for stack in perf.stacks(scratch / "out") for frame in stack}
    assert any(re.search(r"StringModule::Iterate\(.*\[PreJIT\]", name) for name in names)


def test_reports_have_lines_and_spell_names_as_the_source_does(daemon, scratch):
    record(start_dotnet(10, DOTNET_TieredCompilation="0"), scratch / "out")
    assert perf.report(scratch / "out", key="srcline").most_common(1)[0][0] == HOTTEST_LINE
    described = json.loads(report(scratch, "--json"))
    assert described["lines"][0]["name"] == SPIN_PLACE
    assert described["functions"][0]["name"] == "void [Lines] Orders.Service::Spin()"
    assert described["functions"][0]["title"] == "Orders.Service.Spin()"
    assert "  Orders.Service.Spin()" in report(scratch)

    callers = re.findall(
        r";Orders\.([^;]*);Orders\.Service\.Note\(\);", report(scratch, "--folded")
    )
    assert {re.sub(r"#[\d.]+", "#", caller) for caller in callers} == {
        "Service.Service()",
        "Service.Total.get()",
        "Service.implicit operator long(Service)",
        "Service.Page<int>.Turn(List<int>)",
        "Service.Hot(int)",
        "Service.Close()",
        "Service.Guarded(U[], ref int)",
        "Service.Hidden()",
        "Service.Elsewhere()",
        "Service.Items.{iterator#}()",
        "Service.LoadAsync.{async#}()",
        "Service.Load.{lambda#}()",
        "Service.Load.Check#(string)",
    }
    assert ";Orders.Service.operator +(Service, int);" in report(scratch, "--folded")


def copy_program(directory):
    """Returns the assembly and its PDB."""
    directory.mkdir()
    for path in dotnet_program().parent.glob("Lines.*"):
        shutil.copy(path, directory)
    return directory / "Lines.dll", directory / "Lines.pdb"


def warm(*arguments, **options):
    child = start_dotnet(8, *arguments, **options)
    child.ask("warm")
    return child


def test_a_pdb_is_read_only_once_someone_profiles(daemon):
    child = warm()
    daemon.sync()
    assert places_in(child.pid, SPIN, "--at", f"{time.monotonic():f}") == set()
    assert SPIN_PLACE in places_in(child.pid, SPIN)


def test_a_pdb_that_is_wrong_or_not_the_users_to_read_gives_no_lines(daemon, scratch):
    other_build = dotnet_program("Other", "-debug:portable", "-optimize-").with_suffix(".pdb")
    spoilers = {
        "nothing": lambda pdb: None,
        "another build": lambda pdb: shutil.copy(other_build, pdb),
        "cut": lambda pdb: os.truncate(pdb, 200),
        "vast": lambda pdb: os.truncate(pdb, (64 << 20) + 1),
        "fifo": lambda pdb: (pdb.unlink(), os.mkfifo(pdb)),
        "symlink": lambda pdb: (pdb.unlink(), pdb.symlink_to(dotnet_program().with_suffix(".pdb"))),
        "private": lambda pdb: (os.chown(pdb, BOB, BOB), pdb.chmod(0o640)),
        "of its group": lambda pdb: (os.chown(pdb, BOB, ALICE), pdb.chmod(0o640)),
        "closed folder": lambda pdb: pdb.parent.chmod(0o700),
    }
    served = set()
    for name, spoil in spoilers.items():
        assembly, pdb = copy_program(scratch / name)
        child = warm(assembly, uid=ALICE)
        spoil(pdb)
        if places_in(child.pid, SPIN):
            served.add(name)
        child.kill()
    assert served == {"nothing", "of its group"}


def test_root_without_its_capabilities_gets_no_pdb_of_another_user(daemon, scratch):
    assembly, pdb = copy_program(scratch / "program")
    os.chown(pdb, BOB, BOB)
    pdb.chmod(0o600)
    assert SPIN_PLACE in places_in(warm(assembly).pid, SPIN)
    powerless = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
    assert places_in(warm(assembly, powerless).pid, SPIN) == set()


def test_a_pdb_is_looked_for_among_the_mounts_of_its_process(daemon, scratch):
    with_pdb, _ = copy_program(scratch / "with")
    without, pdb = copy_program(scratch / "without")
    pdb.unlink()
    for inside, outside in ((with_pdb, without), (without, with_pdb)):
        script = f'mount --bind {inside.parent} {outside.parent} && exec "$@"'
        child = warm(outside, (shutil.which("unshare"), "--mount", "sh", "-c", script, "sh"))
        assert bool(places_in(child.pid, SPIN)) == (inside == with_pdb)


def test_a_damaged_table_costs_only_its_own_method_its_lines(daemon, scratch):
    assert "/src/Template.txt:70000" in places_in(warm().pid, "Service::Elsewhere(")
    assembly, pdb = copy_program(scratch / "program")
    # The step to line 70000 is a compressed integer, whose last bit is its sign.
    step = 0xC0000000 | (70000 - line_of("before the template")) << 1
    pdb.write_bytes(pdb.read_bytes().replace(struct.pack(">I", step), struct.pack(">I", step | 1)))
    child = warm(assembly)
    assert places_in(child.pid, "Service::Elsewhere(") == set()
    assert SPIN_PLACE in places_in(child.pid, SPIN)
