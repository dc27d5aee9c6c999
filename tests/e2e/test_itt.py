import os
import subprocess

import ittapi
import perf
import pytest
from rig import (
    PRIVATE,
    SLOWDOWN,
    WORKLOADS,
    Child,
    as_entries,
    jitsym,
    parse_map,
    run,
    symbols,
)

SERVED = "itt"
SPIN, SHUTDOWN, LOAD, UNLOAD, UPDATE, INLINE, UPDATE_V2, V2, V3 = 0, 2, 13, 14, 15, 16, 17, 21, 22
COLLECTOR = {"INTEL_JIT_PROFILER64": str(PRIVATE / "libjitsym-itt.so")}


def build(name, *options):
    output = PRIVATE / "".join(("itt-", name, *options))
    if output.exists():
        return output
    library = ittapi.c_library()
    sources = (WORKLOADS / f"itt/{name}.c", library / "src/ittnotify/jitprofiling.c")
    run("cc", "-O2", f"-I{library}/include", *options, "-o", output, *sources)
    return output


class Events(Child):
    def __init__(self, *command, **options):
        super().__init__(*(command or [build("events")]), **options)
        self.area = int(self.read(), 16)

    def event(self, kind, method, offset=0, size=0, name="-", **more):
        texts = (more.get(key, "-") for key in ("klass", "source", "module"))
        lines = more.get("lines", ())
        words = (kind, method, more.get("parent", 0), offset, size, name, *texts)
        words += (more.get("count", len(lines)), *(n for line in lines for n in line))
        self.ask(" ".join(str(word) for word in words))

    def live(self):
        jitsym("sync")
        return [symbol for symbol in symbols(self.pid) if not symbol["freed"]]

    def names(self):
        return [(start - self.area, size, name) for start, size, name in as_entries(self.live())]

    def lookup(self, offset):
        jitsym("sync")
        return jitsym("lookup", self.pid, hex(self.area + offset)).stdout.strip().split("\t")[1:]


@pytest.fixture
def events(daemon):
    child = Events()
    daemon.sync()
    return child


def test_each_kind_of_load_has_its_name_class_source_and_module(events):
    for number, kind in enumerate((LOAD, V2, V3)):
        texts = {"klass": f"C{kind}", "source": f"s{kind}.x", "module": f"m{kind}"}
        events.event(kind, number + 1, number * 64, 64, f"f{kind}", **texts)
    events.event(SHUTDOWN, -1)
    assert events.names() == [(0, 64, "f13"), (64, 64, "f21"), (128, 64, "f22")]
    assert [(s["class"], s["file"], s.get("module")) for s in events.live()] == [
        ("C13", "s13.x", None),
        ("C21", "s21.x", "m21"),
        ("C22", "s22.x", "m22"),
    ]


def test_one_id_has_several_ranges_and_an_unload_frees_them_and_nothing_between(events):
    events.event(LOAD, 1, 0, 32, "split")
    events.event(LOAD, 2, 32, 32, "between")
    events.event(LOAD, 1, 64, 32, "split")
    assert [symbol["method"] for symbol in events.live()] == ["0x1", "0x2", "0x1"]
    events.event(UNLOAD, 1)
    assert events.names() == [(32, 32, "between")]


def test_an_update_renames_only_if_it_has_a_name(events):
    events.event(LOAD, 1, 0, 64, "first")
    events.event(UPDATE, 1, 0, 64)
    events.event(UPDATE, 1, 16, 8, "first")
    events.event(UPDATE_V2, 1, 16, 8)
    assert events.names() == [(0, 64, "first")]
    events.event(UPDATE, 1, 0, 96, "second")
    assert events.names() == [(0, 96, "second")]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_inlines_join_their_parents_in_any_order_and_stay_out_of_the_map(order, daemon, events):
    sent = (
        (LOAD, 1, 0, 256, "outer", {"source": "a.x", "lines": [(64, 10), (256, 11)]}),
        (INLINE, 2, 64, 64, "middle", {"parent": 1, "klass": "M", "source": "b.x"}),
        (INLINE, 3, 80, 16, "inner", {"parent": 2, "klass": "I", "source": "c.x"}),
    )
    for *words, more in (sent[i] for i in order):
        events.event(*words, **{"lines": [(words[3], words[1] * 10)], **more})
    assert daemon.map_of(events.pid) == [(events.area, 256, "outer")]
    assert events.lookup(8) == ["outer+0x8", "a.x:10"]
    assert events.lookup(70) == ["outer+0x46", "b.x:20", "inlined middle"]
    assert events.lookup(80) == ["outer+0x50", "c.x:30", "inlined middle", "inlined inner"]
    assert events.lookup(200) == ["outer+0xc8", "a.x:11"]


def test_bad_events_are_counted_and_skipped(daemon, events):
    bad = [
        ((LOAD, -1), {}),
        ((INLINE, -1), {}),
        ((LOAD, 1, 0, 32), {}),
        ((V2, 2, 32, 32, "..."), {}),
        ((LOAD, 3, 64, 0, "empty"), {}),
        ((LOAD, 4, -1, 32, "nowhere"), {}),
        ((V3, 5, 96, 32, "endless"), {"count": 4_000_000_000}),
    ]
    for words, more in bad:
        events.event(*words, **more)
    events.event(LOAD, 6, 128, 32, "good", source="...")
    assert events.names() == [(128, 32, "good")]
    assert daemon.describe(events.pid)["skipped"] == len(bad)


def test_lines_reach_perf_through_inject_and_through_the_jitdump(events, scratch):
    home = {**os.environ, "HOME": str(scratch)}
    with perf.recording(scratch / "in", events.pid, *perf.SAMPLING, "-k", "mono"):
        events.event(LOAD, 1, 0, 64, "f", source="f.x", lines=[(32, 7), (64, 9)])
        events.event(SPIN, 0, 0, 300 * SLOWDOWN)
        events.event(SPIN, 0, 32, 100 * SLOWDOWN)
    jitsym("inject", "-i", scratch / "in", "-o", scratch / "out")
    jitsym("inject", "--jitdump", "-i", scratch / "in", "-o", scratch / "marked")
    run(perf.PERF, "inject", "--jit", "-i", scratch / "marked", "-o", scratch / "theirs", env=home)
    for name in ("out", "theirs"):
        counts = perf.report(scratch / name, key="srcline", env=home)
        perf.assert_three_to_one(counts, r"^f\.x:7$", r"^f\.x:9$")


@pytest.mark.parametrize("version", ["0.5.0", "0.3.3"])  # the second sends loads as inline events
def test_every_method_of_a_rust_program_is_named(version, daemon):
    child = Child(ittapi.rust_program(version))
    assert child.read() == "ready"
    daemon.sync()
    for prefix in ("first", "second"):
        child.send(prefix)
        expected = parse_map("\n".join(child.read() for _ in range(1000)))
        assert daemon.map_of(child.pid) == expected
    described = [(s.get("class"), s.get("file")) for s in symbols(child.pid)]
    assert described == [(c, f) for f in (None, "source.rs") for c in (None, "Class")] * 250


def test_a_stripped_caller_that_asks_first_needs_the_collector_and_loses_no_event(daemon):
    silent, served = (Events(build("events", "-s"), "ask", env=env) for env in ({}, COLLECTOR))
    for child in (silent, served):
        child.event(LOAD, 1, 0, 32, "early")
    assert served.names() == [(0, 32, "early")]
    assert daemon.describe(silent.pid) is None


def test_the_collector_forwards_and_a_caller_probed_twice_is_named_once(daemon):
    other = {"JITSYM_ITT_FORWARD": str(build("other_collector", "-shared", "-fPIC"))}
    child = Events(env=COLLECTOR | other, stderr=subprocess.PIPE)
    child.event(LOAD, 1, 0, 64, "one")
    child.event(LOAD, 2, 64, 64, "two")
    child.event(INLINE, 3, 64, 8, "three", parent=2, klass="C")
    assert daemon.map_of(child.pid) == [(child.area, 64, "one"), (child.area + 64, 64, "two")]
    assert child.lookup(64) == ["two+0x0", "inlined three"]
    assert child.finish() == 0
    assert child.process.stderr.read().split() == [b"initialized", b"one", b"two"]


def test_the_collector_names_a_bad_forward_and_works_without_a_daemon():
    child = Events(env=COLLECTOR | {"JITSYM_ITT_FORWARD": "/nowhere.so"}, stderr=subprocess.PIPE)
    child.event(LOAD, 1, 0, 64, "one")
    assert child.finish() == 0
    assert b"/nowhere.so" in child.process.stderr.read()
