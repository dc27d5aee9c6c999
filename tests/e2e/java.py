"""JDKs and the Java workloads."""

import contextlib
import fnmatch
import functools
import shlex
import zipfile

import conda
import debian
import maven
from rig import PRIVATE, WORKLOADS, Child, run

VERSIONS = (11, 17, 21, 25)
UNSTABLE = (26, 27, 28)  # from that release of Debian


@functools.cache
def debians_java(version):
    """A script that starts it in a root of its own."""
    packages = (f"openjdk-{each}-jre-headless" for each in UNSTABLE)
    root = debian.system("debian-sid-java", debian.NEWEST, *packages)
    command = (*debian.entering(root), f"/usr/lib/jvm/java-{version}-openjdk-amd64/bin/java")
    script = PRIVATE / f"java-{version}"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    return script


def tool(version, name):
    if version in UNSTABLE:
        return debians_java(version) if name == "java" else tool(VERSIONS[-1], name)
    home = conda.environment(f"openjdk-{version}", f"openjdk={version}")
    return home / ("bin" if version == 8 else "lib/jvm/bin") / name


@functools.cache
def classes():
    directory = PRIVATE / "classes"
    if not directory.exists():
        run(tool(17, "javac"), "--release", 8, "-d", directory, *WORKLOADS.glob("*.java"))
    return directory


def start(version, *arguments, **options):
    quiet = ["-Xlog:disable"] * (version > 8)
    child = Child(tool(version, "java"), *quiet, "-cp", classes(), *arguments, **options)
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
