"""One small, warm process of each runtime, for what is tried on them all."""

import re
import sys
from pathlib import Path

import conda
import cpython
import debian
import dotnet
import java
import julia
import luajit
import mono
import node
import php
import postgres
import ruby
from rig import PRIVATE, WORKLOADS, Child, Minijit, cached, run


def wasmtime_package():
    def install(directory):
        command = (sys.executable, "-m", "pip", "install", "--no-deps", "wasmtime==51.0.0")
        run(*command, "--target", directory, timeout=1800)

    return cached("wasmtime-51.0.0", install)


def wasmtime(strategy="none"):
    environment = {"PYTHONPATH": wasmtime_package(), "PYTHONDONTWRITEBYTECODE": "1"}
    child = Child(sys.executable, WORKLOADS / "wasm.py", strategy, env=environment)
    assert child.read() == "ready"
    return child


def onednn(build="conda-forge", **settings):
    """It makes its kernels when it is sent a line."""
    if build == "conda-forge":
        library = conda.environment("onednn", "onednn=3.13.4") / "lib/libdnnl.so"
    else:
        tree = debian.unpacked("debian-onednn", "libdnnl2", "ocl-icd-libopencl1")
        library = tree / "usr/lib/x86_64-linux-gnu/libdnnl.so.2"
    if not (PRIVATE / "gemm").exists():
        run("cc", "-o", PRIVATE / "gemm", WORKLOADS / "gemm.c", "-ldl")
    child = Child(PRIVATE / "gemm", library, env={"LD_LIBRARY_PATH": library.parent} | settings)
    assert child.read() == "ready"
    return child


def lli(kind="orc"):
    program = conda.environment("llvm-tools-20", "llvm-tools=20") / "bin/lli"
    child = Child(program, f"--jit-kind={kind}", WORKLOADS / "ratio.ll")
    assert child.read() == "ok"
    return child


def erlang(version=27, *flags):
    """It loads the module that each line names."""
    if version == 25:
        root = debian.unpacked("debian-erlang", "erlang-base") / "usr/lib/erlang"
    else:
        root = conda.environment("erlang-27", "erlang=27") / "lib/erlang"
    loop = """L = fun L() -> io:format("ok~n"), case io:get_line("") of eof -> halt();
        M -> {module, _} = code:load_file(list_to_atom(string:trim(M))), L() end end, L()."""
    (programs,) = root.glob("erts-*/bin")
    environment = {"ROOTDIR": root, "BINDIR": programs, "EMU": "beam", "PROGNAME": "erl"}
    environment["HOME"] = "/tmp"
    child = Child(programs / "erlexec", *flags, "-noshell", "-eval", loop, env=environment)
    assert child.read() == "ok"
    return child


# How each starts, a line that warms it, and the end of the path of the file that holds it.
RUNTIMES = {
    "hotspot": (lambda: java.start(25, "Ratio"), "40", r"libjvm\.so"),
    "v8": (lambda: node.Node(24), "churn(50), ratio(1)", r"libnode\.so\S*"),
    "coreclr": (lambda: dotnet.start(10), None, r"libcoreclr\.so"),
    "mono": (lambda: mono.start("6.12"), None, "mono-sgen"),
    "cpython": (lambda: cpython.Python("3.14"), "warm()", r"bin/python3\.14"),
    "itt": (Minijit, None, "minijit"),
    "wasmtime": (wasmtime, "compile heavy light", r"libwasmtime\.so"),
    "onednn": (onednn, None, r"libdnnl\.so\S*"),
    "gdb": (lli, None, r"libLLVM\.so\S*"),
    "gdb-erlang": (erlang, None, r"beam\.smp"),
}
# Those that `make test` leaves to `make test-more-jits`.
MORE_RUNTIMES = {
    "orc": (julia.Julia, "library(1)", r"libLLVM\S*"),
    "orc-postgres": (postgres.Standalone, postgres.OPEN_CURSOR, r"libLLVM\S*"),
    "yjit": (ruby.Ruby, "library(1)", r"libruby\.so\S*"),
    "luajit": (luajit.LuaJIT, "library(1)", "bin/luajit"),
    "php": (php.PHP, "library(1)", r"opcache\.so"),
    "php-functions": (lambda: php.PHP("8.5", "function"), "library(1)", "bin/php"),
}
ALL_RUNTIMES = RUNTIMES | MORE_RUNTIMES


def start(runtime):
    """The process, and the file that holds its runtime."""
    begin, line, file = ALL_RUNTIMES[runtime]
    child = begin()
    if line:
        child.ask(line)
    mappings = Path(f"/proc/{child.pid}/maps").read_text()
    return child, re.search(rf" (/\S*{file})$", mappings, re.MULTILINE)[1]
