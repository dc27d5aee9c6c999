"""Private copies of Mono: Debian 12's stripped 6.8, unpacked, and conda-forge's 6.12."""

import functools
import re

import conda
import debian
from rig import PRIVATE, WORKLOADS, Child, map_path, parse_map, run

VERSIONS = ("6.8", "6.12")
PACKAGES = """mono-runtime-sgen mono-runtime-common mono-runtime-dbg libmonosgen-2.0-1 mono-mcs
    libmono-corlib4.5-dll libmono-system4.0-cil libmono-system-core4.0-cil libmono-security4.0-cil
    libmono-system-xml4.0-cil libmono-system-configuration4.0-cil libmono-system-numerics4.0-cil"""


def prefix(version):
    if version == "6.8":
        tree = debian.unpacked("mono-6.8", *(f"{name}=6.8.*" for name in PACKAGES.split()))
        config = tree / "etc/mono/config"
        if "$mono_libdir" in (text := config.read_text()):
            config.write_text(text.replace("$mono_libdir", str(tree / "usr/lib")))
        return tree / "usr"
    return conda.environment("mono-6.12", "mono=6.12.0.199")


def executable(version):
    return prefix(version) / "bin/mono-sgen"


def compiler(version):
    return prefix(version) / "lib/mono/4.5/mcs.exe"


def environment(version):
    """Only what tells a copy that is not installed where its files are."""
    settings = prefix(version) / ("../etc" if version == "6.8" else "etc")
    return {"MONO_CFG_DIR": settings, "MONO_PATH": compiler(version).parent, "HOME": "/tmp"}


def compiler_options(output):
    return ("-unsafe", "-optimize", f"-out:{output}", WORKLOADS / "Warm.cs")


@functools.cache
def workload():
    output = PRIVATE / "Warm.exe"
    if not output.exists():
        command = (executable("6.12"), compiler("6.12"), *compiler_options(output))
        run(*command, env=environment("6.12"))
    return output


@functools.cache
def embedded(version):
    """A command that loads libmonosgen."""
    if not (PRIVATE / "embed_mono").exists():
        run("cc", "-o", PRIVATE / "embed_mono", WORKLOADS / "embed_mono.c", "-ldl")
    return (PRIVATE / "embed_mono", prefix(version) / "lib/libmonosgen-2.0.so.1")


def start(version, *flags, command=None):
    command = command or [executable(version)]
    child = Child(*command, *flags, workload(), env=environment(version))
    assert child.read() == "ready"
    return child


def do(child, *commands):
    for command in commands:
        assert child.ask(command) == "done"


def own_map(pid):
    """What --jitmap wrote, by range. A range's last line counts."""
    text = map_path(pid).read_text()
    return {(start, size): name for start, size, name in parse_map(text[: text.rfind("\n")])}


def own_names(child, address):
    """The names that are right for an address, by what mono_pmip() says of it."""
    text = child.ask(f"describe {address}")
    assert child.read() == "done"
    if stub := re.fullmatch(r"<0x\w+ - (.*) trampoline>", text):
        return {stub[1].replace("(null)", "(trampoline)")}
    if method := re.match(r" (.*?\)) (\[\{|\+ )0x", text):
        # It describes a trampoline that stands in for a method as it would that method.
        return {method[1], f"(trampoline) {method[1]}"}
    return set()


def own_interpreted_count(child):
    for _ in range(2):  # the first time runs new methods after the count
        child.send("counters")
        lines = list(iter(child.read, "done"))
    (line,) = (line for line in lines if line.startswith("Methods using the interpreter"))
    return int(line.split(":")[1])
