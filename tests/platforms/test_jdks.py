"""The oldest JDK and the newest ones, held to the same checks as the others."""

import re

import java
import perf
import pytest
import test_callers
import test_hotspot
import test_hotspot_lines
from rig import Daemon, jitsym, run

SERVED = "hotspot"
NEWEST = [pytest.param(version, marks=pytest.mark.unstable) for version in java.UNSTABLE[:2]]


def logged_code(log):
    """The entry and the name of each method that JDK 8 has compiled."""
    found = set()
    for element in re.findall(r"<nmethod (.*)/>", log.read_text()):
        fields = dict(re.findall(r"(\w+)='([^']*)'", element))
        holder, name, descriptor = (
            fields["method"].replace("&lt;", "<").replace("&gt;", ">").split()
        )
        start = int(fields["address"], 16) + int(fields["insts_offset"])
        found.add((start, test_hotspot.spelled(f"{holder.replace('/', '.')}.{name}", descriptor)))
    return found


@pytest.mark.parametrize("first", ["daemon", "process"])
def test_jdk_8_has_the_methods_of_its_own_log(first, scratch):
    daemon = Daemon() if first == "daemon" else None
    flags = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+LogCompilation", f"-XX:LogFile={scratch}/log")
    jvm = java.start(8, *flags, "-Xbatch", "-XX:-MethodFlushing", "Ratio")
    if daemon:
        daemon.sync()
    with perf.recording(scratch / "perf.data", jvm.pid):
        jvm.ask(1200)
    daemon = daemon or Daemon()
    ours = {
        (start, name) for start, _, name in daemon.map_of(jvm.pid) if re.search(r"\.\S+\(", name)
    }
    runtime = daemon.runtime_of(jvm.pid)
    assert jvm.finish() == 0
    assert runtime["version"] in run(java.tool(8, "java"), "-version").stderr
    assert (runtime["polled"], runtime["advice"]) == (None, None)
    # It compiles a little more as it ends.
    theirs = logged_code(scratch / "log")
    assert ours <= theirs
    assert len(ours) > 0.9 * len(theirs) > 10
    perf.assert_three_to_one(perf.report(scratch / "perf.data"), r"Ratio\.heavy", r"Ratio\.light")


@pytest.mark.parametrize("version", NEWEST)
def test_a_new_jdk_has_the_names_of_its_own_map(version, daemon, scratch):
    jvm = java.start(version, test_hotspot.BLOCKING, test_hotspot.KEEP_CODE, "Ratio")
    daemon.sync()
    with perf.recording(scratch / "perf.data", jvm.pid):
        jvm.ask(1200)
    judge = test_hotspot.own_judge(version, jvm.pid)
    test_hotspot.our_map(daemon, jvm.pid)
    runtime = daemon.runtime_of(jvm.pid)
    assert (runtime["version"].split(".")[0], runtime["advice"]) == (str(version), None)
    assert jvm.finish() == 0
    daemon.sync()
    assert perf.rightly_named_share(scratch / "perf.data", judge) >= 0.99


@pytest.mark.parametrize("version", [8, *NEWEST])
def test_the_stack_at_each_instruction(version, daemon, scratch):
    test_callers.test_java_has_its_known_stack_at_each_instruction(version, (), daemon, scratch)


@pytest.mark.parametrize("version", [8, *NEWEST])
def test_callers_have_their_lines(version, daemon, scratch):
    test_hotspot_lines.test_a_plain_jvm_has_exact_callers_and_no_guess_at_a_leaf(
        version, daemon, scratch
    )


@pytest.mark.parametrize("version", [8, *NEWEST])
def test_a_leaf_has_its_inlined_method(version, scratch):
    test_hotspot_lines.test_with_the_jvms_flag_a_leaf_has_its_inlined_method_and_line(
        version, scratch
    )


@pytest.mark.parametrize("version", [8, *NEWEST])
def test_interpreted_methods_have_names(version, daemon, scratch):
    test_hotspot_lines.test_without_compilers_methods_have_names_and_lines(version, daemon, scratch)


@pytest.mark.unstable
def test_a_jdk_that_is_newer_still_is_served_and_marked(daemon):
    jvm = java.start(java.UNSTABLE[-1], "-Xbatch", "Ratio")
    jvm.ask(400)
    assert test_hotspot.HEAVY in daemon.names(jvm.pid)
    assert "untested" in daemon.runtime_of(jvm.pid)["advice"]
    assert "untested" in jitsym("doctor", jvm.pid).stdout
