"""PostgreSQL and Julia, against the jitdumps that their LLVM writes on request."""

import struct
from collections import Counter, namedtuple

import conda
import julia
import perf
import pytest
from common import CUT, ORDERS, assert_named, recording, started, whole_share
from julia import Julia
from postgres import Server, Session
from rig import IS_ARM64, Child, Daemon, as_entries, compiled, jitsym, run, symbols

SERVED = "orc,gdb"
OWN_DUMP = "jit_profiling_support=on"
QUERIES = (
    "SELECT sum(c20 + c19 * 2), max(c18) FROM t WHERE c17 > c3",
    "SELECT c1 % 7, count(*), min(c20 - c2) FROM t GROUP BY 1",
    "SELECT count(*) FROM t a JOIN t b ON a.c20 = b.c19 + 990 AND b.c1 < 2 WHERE a.c7 < 100",
    "SELECT count(*) FROM t WHERE CASE WHEN c9 > 500 THEN c10 ELSE c11 END BETWEEN c12 AND c20",
)
OPTIMIZED = "SET jit_optimize_above_cost = 0; SET jit_inline_above_cost = 0"
STUBS_SIZE_MAX = 512

Load = namedtuple("Load", "time start size name")


def own_loads(directory, pid):
    """The functions of a process's jitdump."""
    (path,) = directory.glob(f"**/jit-{pid}.dump")
    data, loads = path.read_bytes(), []
    at = struct.unpack_from("I", data, 8)[0]
    while at < len(data):
        kind, size, time = struct.unpack_from("IIQ", data, at)
        if kind == 0:
            start, length = struct.unpack_from("QQ", data, at + 32)
            name = data[at + 56 : data.index(0, at + 56)].decode()
            loads.append(Load(time / 1e9, start, length, name))
        at += size
    return loads


def judge_by_dumps(directory):
    known = {}

    def judge(leaf):
        if leaf.pid not in known:
            known[leaf.pid] = own_loads(directory, leaf.pid)
        earlier = (load for load in reversed(known[leaf.pid]) if load.time <= leaf.time)
        return {next((x.name for x in earlier if 0 <= leaf.address - x.start < x.size), None)}

    return judge


def is_nameless_stub(leaf, loads):
    """On arm64 a far call passes a stub behind its module's functions. The jitdump lacks it too."""
    if not IS_ARM64 or leaf.name != "[unknown]":
        return False
    earlier = [load for load in loads if load.time <= leaf.time]
    module = [load for load in earlier if load.name.split("_")[1] == earlier[-1].name.split("_")[1]]
    return 0 <= leaf.address - max(load.start + load.size for load in module) < STUBS_SIZE_MAX


def entries(loads):
    return sorted(load[1:] for load in loads)


def live_entries(pid):
    jitsym("sync")
    return as_entries(symbols(pid))


def connected(order, *settings):
    """Its backend has loaded LLVM."""
    server = Server(*settings)
    daemon, session = started(order, lambda: Session(server), lambda s: s.do(QUERIES[0]))
    return daemon, server, session


@pytest.mark.parametrize("order", ORDERS)
def test_queries_that_reuse_addresses_have_the_names_of_postgresqls_jitdump(order, scratch):
    daemon, server, session = connected(order, OWN_DUMP)
    with recording(scratch / "data", session.backend):
        session.do(";".join([*QUERIES * 8, OPTIMIZED, *QUERIES]))
    loads = own_loads(server.data, session.backend)
    assert len({load.start for load in loads}) < len(loads) / 2
    judge = judge_by_dumps(server.data)
    assert_named(scratch / "data", judge, among=lambda leaf: not is_nameless_stub(leaf, loads))
    assert daemon.describe(session.backend)["skipped"] == 0


@pytest.mark.parametrize("order", ORDERS)
def test_open_cursors_have_the_functions_of_the_jitdump_until_they_are_closed(order):
    daemon, server, session = connected("daemon first", OWN_DUMP)
    before = len(own_loads(server.data, session.backend))
    if order == "process first":
        daemon.stop()
    session.do("BEGIN")
    for n in range(70):  # more than a transaction keeps without hashing them
        session.do(f"DECLARE c{n} CURSOR FOR {QUERIES[n % 2]} LIMIT 1; FETCH c{n}")
    if order == "process first":
        Daemon()
    own = own_loads(server.data, session.backend)[before:]
    assert sum(load.name.startswith("deform_") for load in own) >= 70
    assert live_entries(session.backend) == entries(own)
    session.do("COMMIT")
    assert live_entries(session.backend) == []


def test_a_rundown_names_the_expressions_of_an_optimized_query():
    server = Server(OWN_DUMP)
    session = Session(server)
    before = len(own_loads(server.data, session.backend))
    session.do(f"{OPTIMIZED}; BEGIN; DECLARE c CURSOR FOR {QUERIES[2]}; FETCH c")
    Daemon()
    own = own_loads(server.data, session.backend)[before:]
    exported = [load for load in own if load.name.startswith("evalexpr_")]
    assert len(exported) >= 4
    assert live_entries(session.backend) == entries(exported)


def test_new_backends_and_parallel_workers_are_named_from_their_first_query(daemon, scratch):
    parallel = ("max_parallel_workers_per_gather=2", "parallel_setup_cost=0")
    server = Server(OWN_DUMP, *parallel)
    long_query = "SELECT sum(c20 + g * c19) FROM t, (VALUES (1)) v, generate_series(1, 100) g"
    Session(server).do(QUERIES[0])  # so that its library has been inspected
    daemon.sync()
    with recording(scratch / "data", server.pid):
        for _ in range(2):
            Session(server).do(long_query)
    assert len({leaf.pid for leaf in perf.jit_leaves(scratch / "data")}) >= 4
    assert_named(scratch / "data", judge_by_dumps(server.data), least=0.9)


def test_a_querys_name_is_not_given_to_those_that_had_its_address_before_the_daemon(scratch):
    server = Server(OWN_DUMP)
    session = Session(server)
    query = "SELECT c20 + g * c19 FROM t, generate_series(1, 20) g"
    with perf.recording(scratch / "raw", session.backend, *perf.SAMPLING, "-k", "mono"):
        session.do(f"BEGIN; DECLARE c CURSOR FOR {query}; MOVE ALL c; COMMIT;" * 2)
        session.do(f"BEGIN; DECLARE c CURSOR FOR {query}; FETCH c")
        Daemon()
        session.do("MOVE ALL c")
    jitsym("inject", "-i", scratch / "raw", "-o", scratch / "data")
    assert 0.1 < perf.rightly_named_share(scratch / "data", judge_by_dumps(server.data)) < 0.9


def test_postgresqls_stacks_pass_through_its_expressions_with_no_flag(scratch):
    _, _, session = connected("daemon first")
    with recording(scratch / "data", session.backend):
        session.do(";".join(QUERIES * 6))
    stacks = perf.folded(scratch / "data")
    stacks = Counter({s: n for s, n in stacks.items() if {"evalexpr", "deform"} & set(s)})
    assert whole_share(stacks, "__libc_start_main") >= 0.99
    assert all("standard_ExecutorRun" in stack for stack in stacks if CUT not in stack)
    deforming = [s for s in perf.stacks(scratch / "data") if s[0].name.startswith("deform_")]
    assert len(deforming) >= 100
    for callee, caller, *_ in deforming:
        module, number = map(int, callee.name.split("_")[1:])
        assert caller.name in (f"evalexpr_{module}_{number - back}" for back in (1, 2))


def with_own_dump(version, directory, *options):
    return Julia(version, *options, ENABLE_JITPROFILING="1", JITDUMPDIR=directory)


@pytest.mark.parametrize("version", julia.VERSIONS)
@pytest.mark.parametrize("order", ORDERS)
def test_julias_functions_equal_its_jitdump(order, version, scratch):
    def warm(child):
        child.ask("library(1)")
        child.ask("sum(fetch, [Threads.@spawn(define(20)) for _ in 1:4])")
        child.ask("length(stacktrace())")  # which inflates some of its objects

    daemon, child = started(order, lambda: with_own_dump(version, scratch, "-t", 2), warm)
    own = entries(own_loads(scratch, child.pid))
    assert len(own) > 200
    assert daemon.map_of(child.pid) == own
    assert daemon.describe(child.pid)["skipped"] == 0
    with recording(scratch / "data", child.pid):
        child.ask("library(150)")
    assert_named(scratch / "data", judge_by_dumps(scratch))


@pytest.mark.parametrize("version", julia.VERSIONS)
@pytest.mark.parametrize("order", ORDERS)
def test_reports_call_julias_functions_what_it_does_with_no_flag(order, version, scratch):
    _, child = started(order, lambda: Julia(version), lambda c: c.ask("library(1), outer(9)"))
    with recording(scratch / "data", child.pid):
        child.ask("library(100), outer(300_000_000)")
    leaves = [leaf.address for leaf in perf.jit_leaves(scratch / "data")]
    distinct = sorted(set(leaves))
    names = child.ask(f"names_at({','.join(f'UInt({a})' for a in distinct)})").split("\t")
    own = Counter(names[distinct.index(address)] for address in leaves)
    stacks, ours = perf.folded(scratch / "data", kernel=True), Counter()
    for stack, count in stacks.items():
        ours[stack[-1]] += count
    assert len(own) >= 5
    assert sum(min(count, ours[name]) for name, count in own.items()) >= 0.99 * len(leaves)
    inner = Counter({stack: n for stack, n in stacks.items() if stack[-1] == "inner"})
    assert {stack[-3:] for stack in inner} == {("outer", "middle", "inner")}
    assert whole_share(inner, "__libc_start_main") >= 0.99


def test_a_julia_whose_list_is_not_known_says_so_and_has_its_new_code_named(scratch, request):
    (codegen,) = julia.home("1.12").glob("lib/julia/libjulia-codegen.so.1.12.*")
    run("strip", "-o", scratch / "stripped", codegen)
    run("mount", "--bind", scratch / "stripped", codegen)
    request.addfinalizer(lambda: run("umount", "--lazy", codegen))
    child = Julia()
    daemon = Daemon("--runtime=orc")
    assert ": code from before the probes" in daemon.runtime_of(child.pid)["note"]
    assert not symbols(child.pid)
    child.ask("outer(9)")
    assert any(name.startswith("julia_middle_") for name in daemon.names(child.pid))


def test_any_other_host_has_a_large_object_of_many_sections_named_though_it_is_long_freed(scratch):
    (library,) = conda.environment("llvm-tools-20", "llvm-tools=20").glob("lib/libLLVM.so.20*")
    linking = (library, f"-Wl,-rpath,{library.parent}", "-Wl,--allow-shlib-undefined")
    child = Child(compiled("orc_host.c", "orc_host", *linking))
    assert child.read() == "ready"
    names = [f"function_with_a_name_{'longer_' * (n % 12)}than_most_{n}" for n in range(1500)]
    source = "".join(f"int {name}(int n) {{ return n * {i}; }}" for i, name in enumerate(names))
    run("cc", "-c", "-ffunction-sections", "-o", scratch / "a.o", "-xc", "-", input=source)
    listed = (line.split() for line in run("nm", "-S", scratch / "a.o").stdout.splitlines())
    sizes = {name: int(size, 16) for _, size, _, name in listed}
    daemon = Daemon("--runtime=orc")
    with daemon.paused():
        starts = child.ask(" ".join([str(scratch / "a.o"), *names])).split()
    own = [(int(start), sizes[name], name) for start, name in zip(starts, names, strict=True)]
    assert daemon.map_of(child.pid) == sorted(own)
    assert "before its probes went in" in daemon.runtime_of(child.pid)["note"]


def test_an_llvm_whose_hook_takes_other_arguments_is_refused(scratch):
    source = """namespace llvm { namespace orc { struct RTDyldObjectLinkingLayer {
        void onObjLoad(int); }; void RTDyldObjectLinkingLayer::onObjLoad(int) {} }}"""
    run("clang", "-xc++", "-shared", "-fPIC", "-o", scratch / "old.so", "-", input=source)
    result = jitsym("doctor", scratch / "old.so", check=False)
    assert result.returncode == 1
    assert "supported: LLVM 14 to 20" in result.stdout
