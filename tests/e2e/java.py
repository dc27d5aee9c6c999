"""JDKs and the Java workloads."""

import contextlib
import fnmatch
import functools
import zipfile

import conda
import maven
from rig import PRIVATE, WORKLOADS, Child, run

VERSIONS = (11, 17, 21, 25)


def tool(version, name):
    return conda.environment(f"openjdk-{version}", f"openjdk={version}") / "lib/jvm/bin" / name


@functools.cache
def classes():
    directory = PRIVATE / "classes"
    run(tool(17, "javac"), "--release", 11, "-d", directory, *WORKLOADS.glob("*.java"))
    return directory


def start(version, *arguments, **options):
    child = Child(tool(version, "java"), "-Xlog:disable", "-cp", classes(), *arguments, **options)
    assert child.read() == "ready"
    return child


def javac(version, directory, *flags, classes="*Map", **more):
    """A JVM that compiles the JDK's own maps for each line that it is sent."""
    with zipfile.ZipFile(tool(version, "../lib/src.zip")) as archive:
        names = fnmatch.filter(archive.namelist(), f"java.base/java/util/{classes}.java")
        archive.extractall(directory, names)
    base = directory / "java.base"
    sources = sorted(base.rglob("*.java"))
    options = (
        "-nowarn",
        "-Xmaxwarns",
        1,
        "-proc:none",
        "-d",
        directory / "classes",
        "--patch-module",
    )
    return start(version, *flags, "Compile", *options, f"java.base={base}", *sources, **more)


@functools.cache
def async_profiler():
    (jar,) = maven.jars("tools.profiler:async-profiler:4.1")
    return zipfile.ZipFile(jar).extract("linux-x64/libasyncProfiler.so", PRIVATE)


@contextlib.contextmanager
def async_profiling(version, pid, output, interval):
    """For exactly the block. The interval is in nanoseconds. The output's name sets its form."""
    load = (tool(version, "jcmd"), pid, "JVMTI.agent_load", async_profiler())
    run(*load, f'"start,event=cpu,interval={interval},quiet,file={output}"')
    yield
    run(*load, f'"stop,quiet,file={output}"')
