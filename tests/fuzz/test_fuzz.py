"""Runs each fuzzer on seeds from real programs.

With FUZZ_SECONDS each runs for that long, and keeps what it has learned. Without, each makes a
fixed number of runs from a fixed seed.
"""

import json
import os
import re
import shutil
import signal
import struct
from pathlib import Path

import conda
import cpython
import csharp_lines
import dotnet
import ittapi
import java
import luajit
import mono
import node
import perf
import pytest
import zoo
from rig import PRIVATE, STATE, Daemon, Minijit, run

FUZZERS = Path(os.environ["JITSYM_BUILD"]) / "fuzz"
SECONDS = int(os.environ.get("FUZZ_SECONDS") or 0)


@pytest.fixture
def seeds(scratch):
    (scratch / "seeds").mkdir()
    return scratch / "seeds"


def fuzz(name, seeds, runs, case="", **environment):
    findings = FUZZERS / "findings" / f"{name}{case}"
    (findings / "corpus").mkdir(parents=True, exist_ok=True)
    length = (findings / "corpus", f"-max_total_time={SECONDS}") if SECONDS else ()
    options = (f"-artifact_prefix={findings}/", "-timeout=60", "-close_fd_mask=2")
    result = run(
        FUZZERS / name,
        *(length or ("-seed=1", f"-runs={runs}")),
        *options,
        seeds,
        cwd=seeds.parent,
        env={**os.environ, **{key: str(value) for key, value in environment.items()}},
        timeout=SECONDS + 900,
        check=False,
        errors="replace",
    )
    print(result.stderr[-6000:])
    assert result.returncode == 0
    first, last = (
        int(re.search(rf"{w} +cov: (\d+)", result.stderr)[1]) for w in ("INITED", "DONE")
    )
    assert last >= first > 20


def record_samples(directory):
    """Small recordings of each kind, and a daemon that has journalled them."""
    daemon = Daemon("--code-size=1M")
    jit, jvm = daemon.minijit(), java.start(17, "Ratio")
    jvm.ask(200)
    kinds = {"plain": (), "packed": ("-z", "-k", "mono"), "two": ("-e", "task-clock")}
    for name, options in kinds.items():
        with perf.recording(directory / name, jit.pid, "-e", "cpu-clock", "-F", 999, *options):
            jit.do("churn 4 2000 2 1")
    stacks = ("-e", "cpu-clock", "-F", 99, "--call-graph", "dwarf,2048", "-k", "mono")
    with perf.recording(directory / "stacks", jvm.pid, *stacks):
        jvm.ask(80)
    record_with_attachments(directory)
    jit.do("fork")
    jit.do("exit")
    daemon.stop()


def record_with_attachments(directory):
    """As the sampler writes it. That is kept where there is no room for the images."""
    for name, child, work in (
        ("v8", node.Node(22, "--jitless"), "spend(heavy, 30)"),
        ("cpython", cpython.Python("3.14"), "library()"),
    ):
        out = directory.parent / name
        Path(f"{out}.images").touch()
        with perf.jitsym_recording("-o", out, "-p", child.pid, status=1):
            child.ask(work)
        next(directory.parent.glob(f"{name}.*.raw")).rename(directory / name)


def test_perf_data(seeds):
    record_samples(seeds)
    piped = run(perf.PERF, "inject", "-i", seeds / "plain", "-o", "-", text=False).stdout
    (seeds / "piped").write_bytes(piped)
    shutil.copytree(STATE, seeds.parent / "state", symlinks=True)
    fuzz("perf_data", seeds, 1000)


def entries_of(segment):
    rest, frames = segment.read_bytes()[48:], b""
    while rest:
        end = 8 + struct.unpack_from("I", rest)[0]
        rest, frames = rest[end:], frames + rest[8:end]
    return run("zstd", "-dc", input=frames + b"\1\0\0", text=False).stdout


def test_journal(seeds):
    daemon = Daemon()
    jit = daemon.minijit()
    jit.flood(20, slots=10)
    jit.do("fork")
    jit.load(0, 16, "child")
    jit.do("exit")
    daemon.stop()
    Daemon().stop()
    fixtures = Path(__file__).parents[1].glob("fixtures/*/journal/*")
    for number, segment in enumerate([*(STATE / "journal").iterdir(), *fixtures]):
        (seeds / f"entries{number}").write_bytes(entries_of(segment))
        shutil.copy(segment, seeds / f"segment{number}")
    fuzz("journal", seeds, 5000)


def test_assembly(seeds):
    shutil.copy(dotnet.workload(), seeds)
    for version in dotnet.VERSIONS:
        precompiled = dotnet.find(version, "shared/*Core.App/*/System.IO.FileSystem.DriveInfo.dll")
        shutil.copy(precompiled, seeds / str(version))
    fuzz("assembly", seeds, 20000)


def test_line_file(seeds):
    shutil.copy(csharp_lines.dotnet_program().with_suffix(".pdb"), seeds)
    shutil.copy(f"{csharp_lines.mono_program()}.mdb", seeds)
    (seeds / "embedded").write_bytes(dotnet.plugin())
    fuzz("line_file", seeds, 20000)


def run_with_lines(runtime):
    """Returns what the debug data of its program's methods contains."""
    if runtime == "hotspot":
        for version in (11, 25):
            java.start(version, "-Xbatch", "Traced").ask("calls 20000 0")
        return b"Traced.java\0"
    if runtime == "v8":
        for version in (20, 26):
            node.Node(version, *node.IN_FOREGROUND).do(
                "for (let i = 0; i < 1e5; i++) require('./traced.js').outer(i); 0"
            )
        return b"\0\0\0"  # the key, name and file of the code's own function
    if runtime == "cpython":
        for version in cpython.VERSIONS:
            cpython.Python(version).do("warm(), library()")
        return b"py::[unknown function]"
    start_with_lines(f"{runtime}-lines")[0].ask("warm")
    return b"Lines.cs\0"


@pytest.mark.parametrize("runtime", ["coreclr", "cpython", "hotspot", "mono", "v8"])
def test_debug_data(runtime, seeds):
    daemon = Daemon("--always-detail")
    mark = run_with_lines(runtime)
    daemon.sync()
    daemon.stop()
    # A detail is its type, its size as a varint, and its bytes.
    entries = b"".join(map(entries_of, (STATE / "journal").iterdir()))
    for found in re.finditer(rb"\x09(?=([\x80-\xff]?[\x01-\x7f]))", entries):
        size = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(found[1]))
        data = entries[found.end(1) : found.end(1) + size]
        if mark in data and size < 2000:
            (seeds / str(found.start() % 997)).write_bytes(data)
    assert len(list(seeds.iterdir())) > 3
    fuzz("debug_data", seeds, 20000, f"-{runtime}", RUNTIME=runtime)


def test_source_map(seeds, scratch):
    (scratch / "a.ts").write_text("enum E {A}\nclass C {\n  f(e: E) { return `${e}`; }\n}\n")
    compiler = (node.home(22) / "bin/node", node.typescript() / "tsc.js")
    run(*compiler, "--sourceMap", "--lib", "es5", "--sourceRoot", "../src", scratch / "a.ts")
    shutil.copy(scratch / "a.js.map", seeds)
    fuzz("source_map", seeds, 50000)


def test_csharp_title(seeds, scratch):
    child = dotnet.start(10, scratch)
    assert child.ask("shapes") == child.ask(dotnet.compile_command(10, scratch)) == "0"
    for number, (*_, name) in enumerate(dotnet.own_list(scratch, child.pid)):
        if number % 20 == 0 or "[Managed]" in name:
            (seeds / str(number)).write_text(re.sub(r"\[\w+\]$", "", name))
    fuzz("csharp_title", seeds, 50000)


def test_elf(seeds):
    library = ittapi.c_library()
    names = """__jit_debug_register_code dnnl_set_jit_profiling_flags wasmtime_module_new
        Py_GetVersion _PyOptimizer_Optimize _wasmtime_NullProfilerAgent_register_module"""
    data = "__jit_debug_descriptor gHotSpotVMStructs gHotSpotVMTypes _PyRuntime Py_Version"
    source = "".join(f"int {name}(int n) {{ return n + 1; }}" for name in names.split())
    source += "".join(f"void *{name}[16] = {{{name}}};" for name in data.split())
    options = ("-w", "-O2", "-shared", "-fPIC", "-Wl,-z,noseparate-code", f"-I{library}/include")
    sources = (library / "src/ittnotify/jitprofiling.c", "-xc", "-")
    run("cc", *options, "-o", seeds / "all", *sources, input=source)
    run("strip", "-o", seeds / "stripped", seeds / "all")
    shutil.copy(PRIVATE / "libnotify.so", seeds)
    if SECONDS:
        shutil.copy(luajit.program("Debian"), seeds)
    fuzz("elf", seeds, 5000)


def test_debug_types(seeds, scratch):
    (scratch / "seed.rs").write_text("""#![no_std]
        pub mod shapes {
            pub struct Inner { pub count: u32, pub pointer: *const Inner }
            pub struct Outer { pub flag: bool, pub inner: Inner }
            #[no_mangle] pub fn count(outer: &Outer) -> u32 { outer.inner.count }
        }""")
    rustc = shutil.which("rustc") or conda.environment("rust", "rust") / "bin/rustc"
    run(rustc, "-gO", "--crate-type=lib", "--emit=obj", "seed.rs", cwd=scratch)
    for name, options in (("plain", ()), ("packed", ("-gz",))):
        linking = ("-shared", "-nostdlib", "-Wl,-z,noseparate-code", *options)
        run("cc", *linking, "-o", seeds / name, scratch / "seed.o")
    # A table of strings that ends within the name of the outermost namespace.
    table = scratch / "strings"
    run("objcopy", f"--dump-section=.debug_str={table}", seeds / "plain", scratch / "copy")
    table.write_bytes(table.read_bytes().partition(b"\0seed\0")[0] + b"\0see")
    run("objcopy", f"--update-section=.debug_str={table}", seeds / "plain", seeds / "unended")
    fuzz("debug_types", seeds, 5000)


def test_frames(seeds):
    for section in (".text", ".eh_frame"):
        run("objcopy", "-O", "binary", "-j", section, PRIVATE / "libnotify.so", seeds / section[1:])
    fuzz("frames", seeds, 5000)


def start_with_lines(runtime):
    """As zoo.start(), for a program whose debug data gets read too."""
    if runtime == "mono-lines":
        child = csharp_lines.start_mono("6.8", "--debug", csharp_lines.mono_program())
        return child, mono.executable("6.8")
    return csharp_lines.start_dotnet(10), dotnet.find(10, "shared/*/*/libcoreclr.so")


@pytest.mark.parametrize(
    "runtime", [*(zoo.ALL_RUNTIMES if SECONDS else zoo.RUNTIMES), "coreclr-lines", "mono-lines"]
)
def test_decoder(runtime, seeds):
    child, file = (zoo.start if runtime in zoo.ALL_RUNTIMES else start_with_lines)(runtime)
    child.process.send_signal(signal.SIGSTOP)
    start = re.search(rf"^(\w+)-.* {file}$", Path(f"/proc/{child.pid}/maps").read_text(), re.M)[1]
    for kind in range(5):
        (seeds / f"lie{kind}").write_bytes(struct.pack("<BIHHQ", 1, 7**kind, 1, kind, 2**63))
    for site in range(8):
        for size in (4, 8, 32, 128, 280, 1024, 4096):
            event = struct.pack("<BBHH", 0, site, size, size) + (b"\1\0\0\0" * 1024)[:size]
            (seeds / f"event{site}-{size}").write_bytes(event)
    variables = {"RUNTIME": runtime.split("-")[0], "PID": child.pid, "FILE": file, "START": start}
    fuzz("decoder", seeds, 300, f"-{runtime}", **variables)


def test_control(seeds):
    jit = Minijit(shutil.copy(PRIVATE / "minijit", seeds.parent))
    for command in ("status", "sync", "symbols"):
        request = {"command": command, "pid": jit.pid, "timeout": 10**9}
        (seeds / command).write_text(json.dumps(request))
    fuzz("control", seeds, 5000)
