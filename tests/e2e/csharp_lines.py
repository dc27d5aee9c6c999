"""Runs workloads/Lines.cs, and gives our source lines in the form of its own stack traces."""

import functools
import re

import dotnet
import mono
import perf
from rig import PRIVATE, WORKLOADS, Child, jitsym, run, symbols

SOURCE = WORKLOADS / "Lines.cs"
# Not the kernel: perf 6.1 dies of SIGPIPE when it looks for the line of a sample in a BPF program.
SAMPLING = ("-e", "cpu-clock:u", "-F", "1999")


def line_of(text):
    """The number of the only line of the workload that holds a text."""
    (number,) = (n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)
    return number


HOTTEST_LINE = f"Lines.cs:{line_of('the hottest line')}"


@functools.cache
def dotnet_program(name="Lines", *options):
    options = options or ("-debug:portable",)
    return dotnet.build(name, SOURCE, f"-pathmap:{WORKLOADS}=/src", *options)


@functools.cache
def mono_program(name="ByMcs", compiler="mcs.exe"):
    """mcs writes an .mdb beside it, and csc a portable PDB."""
    output = PRIVATE / f"{name}.exe"
    options = ("-debug", "-d:MCS") if compiler == "mcs.exe" else ("-debug:portable",)
    command = (mono.executable("6.12"), mono.compiler("6.12").with_name(compiler), *options)
    run(*command, "-optimize", f"-out:{output}", SOURCE, env=mono.environment("6.12"))
    return output


def start(*command, **options):
    child = Child(*command, **options)
    assert child.read() == "ready"
    return child


def start_dotnet(version, assembly=None, prefix=(), uid=None, **variables):
    command = (*prefix, dotnet.root(version) / "dotnet", assembly or dotnet_program())
    return start(*command, uid=uid, env=dotnet.ENVIRONMENT | variables)


def start_mono(version, *arguments):
    """Without precompiled images, in which perf takes seconds to look for lines."""
    return start(mono.executable(version), "-O=-aot", *arguments, env=mono.environment(version))


def record(child, path, command="trace"):
    """Returns the runtime's traces."""
    with perf.jitsym_recording("-o", path, *SAMPLING, "-p", child.pid):
        return set(child.ask(command).split(";"))


def callers_of_note(path):
    """As stock perf has them."""
    shown = re.compile(r"(?:^|\] )(?:Orders|Microsoft\.FSharp\.Core)\.[^:]*::?(.+?)(?:<\w+>)? ?\(")
    found = set()
    for stack in perf.source_stacks(path):
        methods = ((shown.search(frame.name), frame.line) for frame in stack)
        text = " ".join(method[1] + (line and f"@{line}") for method, line in methods if method)
        found.update(re.findall(r"^Spin\S* Note@\S+ (.*)", text))
    return found


def places_at(pid, addresses, *options):
    """What `jitsym lookup` gives for each address: FILE:LINE, or None."""
    result = jitsym("lookup", pid, *options, input="\n".join(map(hex, addresses)))
    assert "[unknown]" not in result.stdout
    found = (re.search(r"\t([^\t]+:\d+)(\t|$)", line) for line in result.stdout.splitlines())
    return [match and match[1] for match in found]


def places_in(pid, method, *options):
    """Each FILE:LINE that a method's code has."""
    jitsym("sync")
    code, *_ = symbols(pid, "--method", method)
    start = int(code["start"], 16)
    return set(places_at(pid, range(start, start + code["size"]), *options)) - {None}
