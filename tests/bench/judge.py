"""How many stacks of real programs have a wrong caller, and how many are whole."""

import functools
import itertools
import os
import socket
from collections import Counter

import conda
import dotnet
import edges
import java
import maven
import node
import perf
import pytest
from edges import CUT, GAP
from measure import cpu_seconds
from rig import PRIVATE, WORKLOADS, Child, free_port, run

SERVED = "hotspot,v8,coreclr"
CPU_SECONDS = 6  # of 1999 samples each
WRONG_MAX, WHOLE_MIN, WHOLE_WITH_FROZEN_MIN = 1 / 10_000, 0.995, 0.99
PIPELINED = 50
# Where a method has others inlined, its bytecode does not say whom its machine code calls.
JVM_FLAGS = {
    "G1": ("-XX:+UseG1GC",),
    "ZGC": ("-XX:+UnlockExperimentalVMOptions", "-XX:+UseZGC"),
    "no-inlining": ("-XX:+UseG1GC", "-XX:-Inline"),
}
JARS = (
    "com.h2database:h2:2.3.232",
    "org.slf4j:slf4j-api:2.0.16",
    *(f"org.eclipse.jetty:jetty-{part}:12.0.16" for part in ("server", "http", "io", "util")),
)


def record(child, work, scratch):
    """From the program's first work on, while most of it is still being compiled."""
    with perf.jitsym_recording("-o", scratch / "out", *perf.SAMPLING, "-p", child.pid):
        end = cpu_seconds(child.pid) + CPU_SECONDS
        while cpu_seconds(child.pid) < end:
            work()
    code = edges.MachineCode(child.pid)
    return code, Counter(edges.stacks(scratch / "out", code.made))


def is_whole(stack, but_for_frozen):
    """`but_for_frozen` excuses the frames that a virtual thread keeps on the heap."""
    return stack[-1].name != CUT and not any(
        callee.name == GAP and not (but_for_frozen and "Continuation.run(" in caller.name)
        for callee, caller in itertools.pairwise(stack)
    )


def give_verdict(label, stacks, code, *judges):
    @functools.cache
    def is_right(callee, caller):
        if {callee.name, caller.name} & {CUT, GAP}:
            return None
        found = {judge(caller, callee) for judge in (code.may_call, *judges)} - {None}
        return all(found) if found else None

    verdicts, wrong, broken = Counter(), Counter(), Counter()
    for stack, count in stacks.items():
        pairs = list(itertools.pairwise(stack))
        for pair in pairs:
            verdicts[is_right(*pair)] += count
        if bad := next((pair for pair in pairs if is_right(*pair) is False), None):
            wrong[bad] += count
        if not is_whole(stack, but_for_frozen="ZGC" in label):
            broken[next(pair[0] for pair in pairs if pair[1].name in (CUT, GAP))] += count
    total = stacks.total()
    whole = 1 - broken.total() / total
    judged = 1 - verdicts[None] / verdicts.total()
    print(f"\n{label}: {wrong.total()} of {total} stacks wrong, {whole:.2%} whole,", end=" ")
    print(f"{judged:.1%} of edges judged")
    for (callee, caller), count in wrong.most_common(8):
        print(f"    {count} wrong: {code.describe(caller)} -> {code.describe(callee)}")
    for place, count in broken.most_common(8):
        print(f"    {count} end at {code.describe(place)}")
    assert total >= 1 / WRONG_MAX
    assert wrong.total() <= WRONG_MAX * total
    assert whole >= WHOLE_WITH_FROZEN_MIN
    assert (
        sum(n for s, n in stacks.items() if is_whole(s, but_for_frozen=True)) >= WHOLE_MIN * total
    )


def requests(port):
    """A function that sends many, and waits for their answers."""

    def send():
        with socket.create_connection(("127.0.0.1", port)) as connection:
            request = (
                "GET /{} HTTP/1.1\r\nHost: 127.0.0.1\r\nUser-Agent: judge\r\nConnection: {}\r\n\r\n"
            )
            text = "".join(
                request.format(n, "keep-alive" if n else "close")
                for n in reversed(range(PIPELINED))
            )
            connection.sendall(text.encode())
            assert b"".join(iter(lambda: connection.recv(65536), b"")).count(b"200 OK") == PIPELINED

    return send


@functools.cache
def class_path():
    jars, classes = os.pathsep.join(map(str, maven.jars(*JARS))), PRIVATE / "servers"
    for release, name in ((11, "Database"), (21, "Web")):
        options = ("--release", release, "-cp", jars, "-d", classes)
        run(java.tool(21, "javac"), *options, WORKLOADS / f"servers/{name}.java")
    return os.pathsep.join((jars, str(classes), str(java.classes())))


JAVA_PROGRAMS = [*itertools.product(("javac", "h2"), java.VERSIONS), ("jetty", 21), ("jetty", 25)]


@pytest.mark.parametrize("variant", JVM_FLAGS)
@pytest.mark.parametrize(("program", "version"), JAVA_PROGRAMS)
def judge_java(program, version, variant, daemon, scratch):
    flags, port = (*JVM_FLAGS[variant], "-Xmx512m", "-cp", class_path()), free_port()
    if program == "javac":
        jvm = java.javac(version, scratch, *flags)
    else:
        jvm = java.start(version, *flags, "Database" if program == "h2" else "Web", port)
    code, stacks = record(
        jvm, requests(port) if program == "jetty" else lambda: jvm.ask(""), scratch
    )
    names = {place.name for stack in stacks for place in stack}
    bytecode = edges.Bytecode(java.tool(version, "javap"), class_path(), names)

    def by_bytecode(caller, callee):
        if variant == "no-inlining" or not code.mapping_at(caller.address):
            return bytecode.may_call(caller, callee)
        return None

    give_verdict(f"{program}, JDK {version}, {variant}", stacks, code, by_bytecode)


@pytest.mark.parametrize("version", node.VERSIONS)
@pytest.mark.parametrize("program", ["tsc", "http"])
def judge_node(program, version, daemon, scratch):
    child, port = node.Node(version), free_port()
    child.do(f"require('./web.js')({port})")
    code, stacks = record(child, child.tsc if program == "tsc" else requests(port), scratch)
    give_verdict(f"{program}, Node {version}", stacks, code)


def start_aspnet(version, port):
    references = dotnet.find(8, "packs/Microsoft.AspNetCore.App.Ref/*/ref/net8.0").glob("*.dll")
    program = dotnet.build("Web", WORKLOADS / "servers/Web.cs", *(f"-r:{r}" for r in references))
    framework = {"name": "Microsoft.AspNetCore.App", "version": "8.0.0"}
    dotnet.configure(dotnet.BUILT, "Web", framework=framework, rollForward="Major")
    packages = (f"dotnet-aspnetcore={version}", f"dotnet-runtime={version}")
    host = conda.environment(f"aspnet-{version}", *packages) / "lib/dotnet/dotnet"
    child = Child(
        host, program, f"http://127.0.0.1:{port}", env=dotnet.ENVIRONMENT, cwd=dotnet.BUILT
    )
    assert child.read() == "ready"
    return child


@pytest.mark.parametrize("version", dotnet.VERSIONS)
@pytest.mark.parametrize("program", ["csc", "aspnet"])
def judge_dotnet(program, version, daemon, scratch):
    if program == "csc":
        child = dotnet.start(version)
        work = functools.partial(child.ask, dotnet.compile_command(version, scratch))
    else:
        port = free_port()
        child, work = start_aspnet(version, port), requests(port)
    code, stacks = record(child, work, scratch)
    give_verdict(f"{program}, .NET {version}", stacks, code)
