"""The .NET SDKs and the C# workloads, built with the bare compiler so that NuGet is not needed."""

import bisect
import functools
import hashlib
import json
import re
import shutil
import struct
from pathlib import Path

import conda
from rig import PRIVATE, STATE, WORKLOADS, Child, run

SDKS = {8: "8.0.408", 9: "9.0.203", 10: "10.0.401"}
VERSIONS = tuple(SDKS)
BUILT = PRIVATE / "managed"
# No DOTNET_ variable: the runtime is as it comes, W^X included.
ENVIRONMENT = {"HOME": "/tmp"}
OPTIONS = {"System.Globalization.Invariant": True}


def root(version):
    packages = (f"dotnet-sdk={SDKS[version]}", f"dotnet-runtime={version}")
    return conda.environment(f"dotnet-{version}", *packages) / "lib/dotnet"


def find(version, pattern):
    (path,) = root(version).glob(pattern)
    return path


def compiler(version):
    return find(version, "sdk/*/Roslyn/bincore/csc.dll")


def compiler_options(output, *sources):
    references = find(8, "packs/Microsoft.NETCore.App.Ref/*/ref/net8.0").glob("*.dll")
    options = ["-nologo", "-optimize", "-unsafe", f"-out:{output}", *sources]
    response = output.with_suffix(".rsp")
    response.write_text("\n".join(map(str, [*options, *(f"-r:{r}" for r in references)])))
    return f"@{response}"


def configure(directory, name, **more):
    options = {"runtimeOptions": {"configProperties": OPTIONS, **more}}
    (directory / f"{name}.runtimeconfig.json").write_text(json.dumps(options))


def build(name, *sources, text=None):
    """An assembly for .NET 8, which later ones run too."""
    BUILT.mkdir(exist_ok=True)
    if text:
        (BUILT / f"{name}.cs").write_text(text)
        sources += (BUILT / f"{name}.cs",)
    output = BUILT / f"{name}.dll"
    environment = {**ENVIRONMENT, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    options = compiler_options(output, *sources)
    inputs = b"".join(s.read_bytes() if isinstance(s, Path) else s.encode() for s in sources)
    kept = root(8).parent / f"{name}-{hashlib.sha256(inputs).hexdigest()[:16]}.dll"
    if not kept.exists():
        run(root(8) / "dotnet", compiler(8), options, env=environment)
        if "-debug:portable" in sources:
            shutil.copy(output.with_suffix(".pdb"), kept.with_suffix(".pdb"))
        Path(shutil.copy(output, f"{kept}.new")).rename(kept)
    shutil.copy(kept, output)
    if "-debug:portable" in sources:
        shutil.copy(kept.with_suffix(".pdb"), output.with_suffix(".pdb"))
    framework = {"name": "Microsoft.NETCore.App", "version": "8.0.0"}
    configure(BUILT, name, framework=framework, rollForward="Major")
    return output


@functools.cache
def workload():
    missing = build("Missing", "-t:library", text="public class Missing {public static int Value;}")
    missing = missing.rename(PRIVATE / missing.name)
    return build("Managed", WORKLOADS / "Managed.cs", f"-r:{missing}")


@functools.cache
def plugin():
    """The bytes of an assembly, in which tests replace "AAAA" to get others of the same size."""
    text = """class PlugAAAA { struct ItemAAAA {}
        static void Main() => RunAAAA(new System.Collections.Generic.List<ItemAAAA>());
        static void RunAAAA(System.Collections.Generic.List<ItemAAAA> l) => l.Add(default); }"""
    return build("PluginAAAA", "-optimize-", "-debug:embedded", text=text).read_bytes()


@functools.cache
def packer():
    model = find(8, "sdk/*/Microsoft.NET.HostModel.dll")
    output = build("Pack", WORKLOADS / "Pack.cs", f"-r:{model}")
    shutil.copy(model, BUILT)
    return output


def publish(version, directory, single_file):
    """The workload with a runtime of its own. Returns the executable."""
    framework = find(version, "shared/Microsoft.NETCore.App/*")
    parts = directory / "parts"
    parts.mkdir()
    files = [workload(), *framework.glob("*.dll")]
    if not single_file:
        files += [*framework.glob("*.so"), find(version, "host/fxr/*/libhostfxr.so")]
    for path in files:
        shutil.copy(path, parts)
    included = [{"name": "Microsoft.NETCore.App", "version": framework.name}]
    configure(parts, "Managed", includedFrameworks=included)
    host = "singlefilehost" if single_file else "apphost"
    template = find(version, f"packs/Microsoft.NETCore.App.Host.*/*/runtimes/*/native/{host}")
    output = [directory] if single_file else []
    run(root(8) / "dotnet", packer(), template, parts, *output, env=ENVIRONMENT)
    return (directory if single_file else parts) / "Managed"


def split_into_composite(version, directory):
    """System.Collections.Specialized as a component, with its code in a composite image beside it.
    The SDK has no crossgen2, so this rewrites the headers of two copies. Returns their paths."""
    original = find(version, "shared/Microsoft.NETCore.App/*/System.Collections.Specialized.dll")
    paths = directory / original.name, directory / "all.r2r.dll"
    component, composite = bytearray(original.read_bytes()), bytearray(original.read_bytes())

    def numbers(count, at):
        return struct.unpack_from(f"<{count}I", component, at)

    (pe,) = numbers(1, 60)
    directories = pe + 24 + 112
    sections = [numbers(3, directories + 16 * 8 + 40 * i + 12) for i in range(component[pe + 6])]

    def offset_of(address):
        return next(at + address - start for start, size, at in sections if address < start + size)

    cli = offset_of(numbers(1, directories + 14 * 8)[0])
    (header_address,) = numbers(1, cli + 64)
    header = offset_of(header_address)
    entries = (header + 16 + 12 * i for i in range(component[header + 12]))
    entry = {numbers(1, at)[0]: at for at in entries}

    # The compiler's name (100) gives way to the image's (116), and a flag says to look there.
    component[header + 8] |= 0x20
    struct.pack_into("<I", component, entry[100], 116)
    owner = offset_of(numbers(1, entry[100] + 4)[0])
    struct.pack_into("16s", component, owner, paths[1].name.encode())

    # The manifest (112) has to refer to the component. The assembly's own metadata serves as one.
    struct.pack_into("<2I", composite, entry[112] + 4, *numbers(2, cli + 8))
    reference = composite.index(b"System.ComponentModel.Primitives\0")
    struct.pack_into("32s", composite, reference, original.stem.encode())
    for optional in (118, 119, 121, 122, 123):  # these are about one assembly
        struct.pack_into("<I", composite, entry[optional], 0)
    # The profile data (117) gives way to a table of components (115), and the header's export.
    (table,) = numbers(1, entry[117] + 4)
    rows = struct.pack("<4I", 0, 0, header_address + 8, 8) * 12
    export = table + len(rows)
    lists = (export + 40, export + 44, export + 48, header_address, export + 52, 0)
    added = rows + struct.pack("<20x8I11s", 1, 1, *lists, b"RTR_HEADER")
    composite[offset_of(table) : offset_of(table) + len(added)] = added
    struct.pack_into("<3I", composite, entry[117], 115, table, len(rows))
    struct.pack_into("<2I", composite, directories, export, len(added) - len(rows))
    paths[0].write_bytes(component)
    paths[1].write_bytes(composite)
    return paths


def variables(oracle=None):
    """With `oracle`, the runtime writes its own map and jitdump in that directory."""
    environment = dict(ENVIRONMENT)
    if oracle:
        environment |= {"DOTNET_PerfMapEnabled": "1", "DOTNET_PerfMapJitDumpPath": str(oracle)}
        # .NET 10 gives up its jitdump at the first block of stubs, so it logs them one by one.
        environment["DOTNET_PerfMapStubGranularity"] = "2"
    return environment


def start(version, oracle=None, executable=None):
    command = [executable] if executable else [root(version) / "dotnet", workload()]
    child = Child(*command, env=variables(oracle))
    assert child.read() == "ready"
    return child


def start_callers(version):
    program = build("Callers", WORKLOADS / "Callers.cs")
    child = Child(root(version) / "dotnet", program, env=ENVIRONMENT)
    assert child.read() == "ready"
    return child


def compile_command(version, directory):
    sources = (WORKLOADS / "Managed.cs", f"-r:{PRIVATE / 'Missing.dll'}")
    options = compiler_options(directory / "out.dll", *sources)
    return f"compile {compiler(version)} {options}"


def own_list(oracle, pid):
    """Every (start, size, name) that the runtime has logged, in order. Only its jitdump has the
    precompiled methods. Stubs lose the serial number that 8 and 9 give them."""
    # A record has the pid, the thread, the address twice, the size, an index and the name.
    record = re.escape(struct.pack("<I", pid)) + rb"....(.{5}[^\0]\0\0)\1(.{4})\0{4}.{8}([^\0]+)\0"
    found = re.findall(record, (oracle / f"jit-{pid}.dump").read_bytes(), re.DOTALL)
    number = functools.partial(int.from_bytes, byteorder="little")
    return [
        (number(start), number(size), re.sub(r"^stub<\d+>", "stub", name.decode()))
        for start, size, name in found
    ]


def last_owners(methods):
    """Without the methods whose memory a later one took."""
    kept = {}
    for (start, size), name in methods.items():
        kept = {(s, n): v for (s, n), v in kept.items() if s + n <= start or s >= start + size}
        kept[start, size] = name
    return kept


def assert_stubs_covered(pid, logged, ours):
    """Each stub of the runtime's lies in one of ours, which may be its whole block."""
    stubs = sorted(entry for entry in ours if entry[2].startswith("stub "))
    theirs = [entry for entry in logged if entry[2].startswith("stub ")]
    # .NET 10 logs its dynamic helpers at an address where they do not run.
    theirs = [entry for entry in theirs if not entry[2].endswith("<DynamicHelper>")]
    assert len(theirs) > 100
    for start, _, name in theirs:
        first, size, _ = stubs[bisect.bisect(stubs, (start + 1,)) - 1]
        assert first <= start < first + size, name
    code = re.findall(r"^(\w+)-(\w+) ..x", mappings(pid), re.MULTILINE)
    for start, _, name in stubs:
        assert "Block<" in name or any(int(a, 16) <= start < int(b, 16) for a, b in code), name


def forget():
    """Leaves the next daemon nothing of the last one's to start from."""
    for path in [*Path("/tmp").glob("perf-*.map"), *STATE.iterdir()]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def mappings(pid):
    return Path(f"/proc/{pid}/maps").read_text()
