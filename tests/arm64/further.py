"""A second disk for the guest, with the runtimes that the short part of its tests does without.

Run as a program, this fills JITSYM_CACHE by the functions that the tests will call for themselves.
"""

import os
import sys
import zlib
from pathlib import Path

import debian
import luajit
import php
import postgres
import root
from rig import cached, run

# Debian 13's Python has no JIT, and the next one has.
PYTHONS = {"3.13": "trixie", "3.14": debian.NEWEST}
POSTGRES_LIBRARIES = ("libllvm14", "libpq5", "libpam0g", "libreadline8", "libsystemd0")


def add_python(version, suite):
    def unpack(home):
        parts = ("python{}-minimal", "libpython{}-minimal", "libpython{}-stdlib")
        debian.unpack(home, suite, [part.format(version) for part in parts])
        for folder in ("bin", "lib"):
            root.move(home / "usr" / folder, home / folder)

    cached(f"python-{version}", unpack)


def fill_cache():
    luajit.program("Debian")
    luajit.search_path(luajit.nginx_root())
    php.libraries()
    for version in php.SUITES:
        php.root(version)
    for version, suite in PYTHONS.items():
        add_python(version, suite)
    # The guest is a later Debian, and has its own C library.
    needed = debian.needed_by(debian.STABLE, *POSTGRES_LIBRARIES)
    wanted = [name for name in needed if name.startswith("lib") and name != "libc6"]
    debian.unpack(postgres.root(), debian.STABLE, wanted)


def make(directory):
    tree = directory / "tree"
    tree.mkdir(parents=True)
    variables = {"JITSYM_CACHE": str(tree), "JITSYM_DEBIAN_ARCH": "arm64"}
    run(sys.executable, __file__, env=os.environ | variables, timeout=1800)
    root.make_disk(tree, directory / "disk", "2G")
    run("rm", "-r", tree)


def disk():
    return cached(f"arm64-further-{zlib.crc32(Path(__file__).read_bytes()):08x}", make) / "disk"


if __name__ == "__main__":
    fill_cache()
