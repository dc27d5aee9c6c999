"""Programs for each runtime: how one starts, and one piece of its work."""

import os
import subprocess
from collections import namedtuple

import cpython
import dotnet
import java
import julia
import luajit
import mono
import node
import php
import postgres
import ruby
from rig import Child

# `file` gives the file that holds the runtime. `start` takes a directory, and whether the runtime
# is to write its own perf map. A program with no `work` does all of it unasked, and ends.
Program = namedtuple("Program", "file start work", defaults=[None])

JVM_MAP = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit")


def libjvm():
    return java.tool(25, "../lib/server/libjvm.so").resolve()


def start_javac(directory, own_map):
    flags = JVM_MAP * own_map
    return java.javac(25, directory, *flags, classes="HashMap", stderr=subprocess.DEVNULL)


def run_javac(jvm, directory):
    jvm.send("go")
    while jvm.read() != "started":  # a profiler may have had its say
        pass
    assert jvm.read() == "0"


def start_short_javac(directory, own_map):
    flags = (f"-J{flag}" for flag in JVM_MAP * own_map)
    return Child(java.tool(25, "javac"), *flags, "-version")


def start_tsc(directory, own_map):
    return node.Node(24, *["--perf-basic-prof"] * own_map, cwd=directory)


def start_npm(directory, own_map):
    command = (node.home(24) / "bin/node", *["--perf-basic-prof"] * own_map)
    return Child(
        *command,
        node.home(24) / "bin/npm",
        "config",
        "list",
        cwd=directory,
        env={"HOME": directory},
    )


def start_csc(directory, own_map):
    environment = dotnet.ENVIRONMENT | ({"DOTNET_PerfMapEnabled": "3"} if own_map else {})
    child = Child(dotnet.root(10) / "dotnet", dotnet.workload(), env=environment)
    child.read()
    return child


def run_mcs(child, directory):
    words = (mono.compiler("6.12"), *mono.compiler_options(directory / "out.exe"))
    mono.do(child, "compile " + " ".join(map(str, words)))


def start_python(directory, own_map):
    """3.13 is the last in which -X perf leaves the JIT on."""
    os.environ["PYTHONPERFSUPPORT"] = str(int(own_map))
    return cpython.Python("3.13")


def run_queries(backend, directory):
    """Each is compiled anew."""
    for column in range(1, 21):
        backend.ask(f"SELECT c{column} % 3, sum(c1 * c2 + c20) FROM t GROUP BY 1")


PROGRAMS = {
    "javac": Program(libjvm, start_javac, run_javac),
    "tsc": Program(lambda: node.library(24), start_tsc, lambda child, _: child.tsc()),
    "csc": Program(
        lambda: dotnet.find(10, "shared/Microsoft.NETCore.App/*/libcoreclr.so"),
        start_csc,
        lambda child, path: child.ask(dotnet.compile_command(10, path)),
    ),
    "mcs": Program(
        lambda: mono.executable("6.12"),
        lambda _, own_map: mono.start("6.12", *["--jitmap"] * own_map),
        run_mcs,
    ),
    "python": Program(
        lambda: cpython.program("3.13"),
        start_python,
        lambda child, _: child.do("library(), branchy(3000000)"),
    ),
    "julia": Program(
        lambda: julia.library("1.12"),
        lambda path, own_map: julia.Julia(ENABLE_JITPROFILING=str(int(own_map)), JITDUMPDIR=path),
        lambda child, _: child.ask("library(50)"),
    ),
    "postgres": Program(postgres.library, lambda *_: postgres.Standalone(), run_queries),
    "rdoc": Program(
        lambda: ruby.library("3.4"),
        lambda _, own_map: ruby.Ruby("3.4", *["--yjit-perf"] * own_map),
        lambda child, _: child.ask("library(3)"),
    ),
    # Debian's build has no map of its own to compare with.
    "luajit": Program(
        lambda: luajit.program("Debian"),
        lambda *_: luajit.LuaJIT(),
        lambda child, _: child.ask("library(30)"),
    ),
    "php": Program(
        lambda: php.jit_file("8.4"),
        lambda _, own_map: php.PHP(jit_debug=php.OWN_MAP * own_map),
        lambda child, _: child.ask("library(30)"),
    ),
}
SHORT_PROGRAMS = {
    "npm": Program(lambda: node.library(24), start_npm),
    "short-jvm": Program(libjvm, start_short_javac),
}


def run_once(program, directory, own_map=False):
    """Returns its CPU seconds."""
    child = program.start(directory, own_map)
    if program.work:
        program.work(child, directory)
    child.process.stdin.close()
    _, status, usage = os.wait4(child.pid, 0)
    child.process.returncode = status
    assert status == 0
    return usage.ru_utime + usage.ru_stime
