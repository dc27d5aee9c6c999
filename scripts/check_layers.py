"""Checks the shape of the source: check_layers.py BUILD, from the top of a built tree."""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# A folder of user/ may use only those before it.
LAYERS = (
    "base arch binary target symbols journal formats runtimes capture sampler daemon profile cli"
)
DAEMON_STATICS_MAX = 5


class Symbol(NamedTuple):
    source: Path
    name: str
    kind: str  # nm's letter
    section: str


def read_symbols(build: Path) -> Iterator[Symbol]:
    for source in sorted(Path("user").rglob("*.c")):
        built = build / source.with_suffix(".o")
        if not built.exists():  # it is another architecture's
            continue
        listing = subprocess.check_output(["nm", "--format=sysv", built], text=True)
        for line in listing.splitlines():
            fields = [field.strip() for field in line.split("|")]
            if len(fields) == 7:
                yield Symbol(source, fields[0], fields[2], fields[6])


def find_circle(symbols: list[Symbol]) -> Iterator[str]:
    owners = {s.name: s.source for s in symbols if s.kind.isupper() and s.kind != "U"}
    graph: graphlib.TopologicalSorter[Path] = graphlib.TopologicalSorter()
    for symbol in symbols:
        if symbol.kind == "U" and symbol.name in owners:
            graph.add(owners[symbol.name], symbol.source)
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        yield "these files use each other in a circle: " + " -> ".join(map(str, error.args[1]))


def find_statics(symbols: list[Symbol]) -> Iterator[str]:
    mutable = [
        f"{s.name} ({s.source})"
        for s in symbols
        if s.source.parts[1] == "daemon"
        and re.fullmatch(r"\.t?(bss|data)(\.rel(\.local)?)?", s.section)
    ]
    if len(mutable) > DAEMON_STATICS_MAX:
        yield f"user/daemon has more than {DAEMON_STATICS_MAX} mutable statics: " + ", ".join(
            mutable
        )


def list_sources() -> list[Path]:
    return [*Path("bpf").rglob("*.[ch]"), *Path("user").rglob("*.[ch]")]


def find_wrong_includes() -> Iterator[str]:
    rank = {name: number for number, name in enumerate(LAYERS.split())}
    for source in list_sources():
        own = rank[source.parts[1]] if source.parts[0] == "user" else -1
        for header in re.findall(r'^#\s*include "(.*)"', source.read_text(), re.MULTILINE):
            folder = re.sub(r"^(\.\./|user/)*", "", header).split("/")[0]
            if rank.get(folder, -1) > own:
                yield f"{source} may not include {header}"


def find_architecture_in_shared_files() -> Iterator[str]:
    names = [rules.parent.name for rules in Path("user/arch").glob("*/build.mk")]
    particular = rf"__(x86_64|aarch64)__|__TARGET_ARCH_\w+|Zydis\w*|arch/({'|'.join(names)})\b"
    for source in list_sources():
        found = re.search(particular, source.read_text())
        if found and not {source.stem, source.parent.name} & set(names):
            yield f"{source} is built for every architecture, and may not use {found[0]}"


def main(build: Path) -> int:
    symbols = list(read_symbols(build))
    faults = [
        *find_circle(symbols),
        *find_statics(symbols),
        *find_wrong_includes(),
        *find_architecture_in_shared_files(),
    ]
    if not symbols:
        faults.append(f"{build} has no objects; run make first")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
