"""Mono's source lines, against its own stack traces."""

import re
import shutil
from collections import Counter
from pathlib import Path

import mono
import perf
from csharp_lines import (
    HOTTEST_LINE,
    SOURCE,
    callers_of_note,
    line_of,
    mono_program,
    places_at,
    places_in,
    record,
    start_mono,
)
from rig import Daemon, symbols

SERVED = "mono"
FIRST_CALL = line_of("before the template")


def test_code_that_is_compiled_under_the_daemon_has_the_lines_of_its_mdb(daemon, scratch):
    theirs = record(start_mono("6.8", "--debug", mono_program()), scratch / "out")
    assert len(theirs) >= 20
    assert callers_of_note(scratch / "out") == theirs
    assert perf.report(scratch / "out", key="srcline").most_common(1)[0][0] == HOTTEST_LINE


def test_code_from_before_the_daemon_has_the_lines_of_its_pdb(scratch):
    child = start_mono("6.12", "--debug", mono_program("ByCsc", "csc.exe"))
    child.ask("warm")
    Daemon()
    theirs = record(child, scratch / "out")
    assert len(theirs) >= 20
    # Mono lends hidden code the line before it, and takes a file from the statement after.
    corrections = {
        f"Hidden@Lines.cs:{line_of('#line hidden') - 1}": "Hidden",
        "Elsewhere@Lines.cs:20": "Elsewhere@Template.txt:20",
        f"Elsewhere@Template.txt:{FIRST_CALL}": f"Elsewhere@Lines.cs:{FIRST_CALL}",
    }
    corrected = {" ".join(corrections.get(f, f) for f in trace.split()) for trace in theirs}
    assert callers_of_note(scratch / "out") == corrected


def test_the_code_of_a_compiler_and_its_library_has_monos_own_lines(daemon, scratch):
    child = mono.start("6.12", "--debug", "-O=-aot")
    words = (mono.compiler("6.12"), *mono.compiler_options(scratch / "out.exe"))
    mono.do(child, "compile " + " ".join(map(str, words)))
    daemon.sync()
    # Only a constructor can have several files, which Mono confuses.
    methods = [s for s in symbols(child.pid) if re.match(r"[\w.]+:\w", s["name"])]
    middles = [int(method["start"], 16) + method["size"] // 2 for method in methods]
    agreed = Counter()
    for method, address, ours in zip(methods, middles, places_at(child.pid, middles), strict=True):
        theirs = re.search(r"\[(\S+) :: (\d+)", child.ask(f"describe {address}"))
        assert child.read() == "done"
        if ours:
            assert ours == ":".join(theirs.groups()), method
            agreed[method["name"].split(".")[0]] += 1
    print(agreed.total(), "of", len(methods), "methods have a line in their middle")
    assert min(agreed["Mono"], agreed["IKVM"], agreed["System"]) > 300


def test_there_are_no_lines_without_the_flag_or_from_another_builds_mdb(daemon, scratch):
    assembly = shutil.copy(mono_program(), scratch)
    right, other = mono_program(), mono_program("Other")
    for build, flags in ((right, ["--debug"]), (right, []), (other, ["--debug"])):
        shutil.copy(f"{right}.mdb", f"{assembly}.mdb")
        child = start_mono("6.12", *flags, assembly)
        child.ask("warm")
        Path(f"{assembly}.mdb").unlink()  # Mono has it mapped
        shutil.copy(f"{build}.mdb", f"{assembly}.mdb")
        has_lines = f"{SOURCE.parent}/{HOTTEST_LINE}" in places_in(child.pid, "Service:Spin ")
        assert has_lines == (build == right and bool(flags))
