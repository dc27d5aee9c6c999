"""The disk of the arm64 guest: Debian 13, with a cache that has the runtimes where tests look."""

import shutil
import sys
import tempfile
import zlib
from pathlib import Path

import debian
import java
import mono
import node
from rig import cached, run

SUITE, OLDER = "trixie:arm64", "bookworm:arm64"
SYSTEM = """base-files binutils busybox-static coreutils dash findutils grep libbpf1 libc-bin
    libdw1t64 libjansson4 libmicrohttpd12t64 libncursesw6 libprotobuf-c1 libsystemd0 linux-perf
    mount procps python3-capstone python3-pytest sed util-linux erlang-base llvm-19-runtime
    openjdk-21-jdk-headless openjdk-25-jdk-headless"""
MONO = mono.PACKAGES.replace("mono-runtime-dbg", "").replace("mono-runtime-common", "")
# Playwright ships the builds of nodejs.org.
PLAYWRIGHT = {20: "1.48.0", 22: "1.55.0", 24: "1.57.0"}
CACHE = "var/cache/jitsym-tests"


def wheel(requirement, directory):
    platform = ("--platform", "manylinux2014_aarch64", "--platform", "manylinux_2_28_aarch64")
    command = (sys.executable, "-m", "pip", "install", "--no-deps", *platform, requirement)
    run(*command, "--target", directory, timeout=1800)
    return directory


def move(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def add_jdks(tree, cache):
    debian.unpack(tree, OLDER, ["openjdk-17-jre-headless", "openjdk-17-jdk-headless"])
    for version in (17, 21, 25):
        home = cache / f"openjdk-{version}/lib/jvm"
        move(tree / f"usr/lib/jvm/java-{version}-openjdk-arm64", home)
        (home / "lib/src.zip").unlink(missing_ok=True)
        shutil.copy(java.tool(version, "../lib/src.zip"), home / "lib")


def add_nodes(cache, spare):
    for version, release in PLAYWRIGHT.items():
        package = wheel(f"playwright=={release}", spare / release)
        move(package / "playwright/driver/node", cache / f"nodejs-{version}/bin/node")
    typescript = node.typescript().parents[3]
    shutil.copytree(typescript, cache / typescript.name, symlinks=True)


def add_monos(cache, spare):
    debian.unpack(cache / "mono-6.8", OLDER, mono.PACKAGES.split())
    debian.unpack(spare / "mono", SUITE, [*MONO.split(), "mono-runtime-common"])
    move(spare / "mono/usr", cache / "mono-6.12")
    move(spare / "mono/etc", cache / "mono-6.12/etc")
    config = cache / "mono-6.12/etc/mono/config"
    config.write_text(config.read_text().replace("$mono_libdir", f"/{CACHE}/mono-6.12/lib"))


def add_others(tree, cache):
    wheel("wasmtime==51.0.0", cache / "wasmtime-51.0.0")
    move(tree / "usr/lib/erlang", cache / "erlang-27/lib/erlang")
    # lli finds its library beside it, and so the copy that may be probed.
    move(tree / "usr/lib/llvm-19", cache / "llvm-tools-20")
    for library in (cache / "llvm-tools-20/lib").glob("libLLVM*"):
        library.unlink()
    move(
        tree / "usr/lib/aarch64-linux-gnu/libLLVM.so.19.1",
        cache / "llvm-tools-20/lib/libLLVM.so.19.1",
    )


def make_disk(tree, path, size):
    options = ("-q", "-t", "ext4", "-O", "^has_journal", "-d", tree)
    run("/sbin/mke2fs", *options, path, size, timeout=1800)


def make(directory):
    directory.mkdir()
    with tempfile.TemporaryDirectory(dir=directory) as name:
        spare = Path(name)
        tree, cache = spare / "root", spare / "root" / CACHE
        debian.unpack_system(tree, SUITE, SYSTEM.split())
        for link in ("bin", "sbin"):
            if not (tree / link).exists():
                (tree / link).symlink_to(f"usr/{link}")
        for folder in (CACHE, "var/lib/jitsymd", "source"):
            (tree / folder).mkdir(parents=True, exist_ok=True)
        (tree / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:\n")
        (tree / "etc/group").write_text("root:x:0:\n")
        add_jdks(tree, cache)
        add_nodes(cache, spare)
        add_monos(cache, spare)
        add_others(tree, cache)
        for entry in cache.iterdir():
            (entry / ".whole").touch()
        shutil.copy(tree / "usr/bin/busybox", directory)
        # Python keeps what it compiles for this, which would take long at each boot.
        python = ("qemu-aarch64", "-L", tree, tree / "usr/bin/python3")
        run(*python, "-m", "pytest", "--help", cwd=spare, env={}, timeout=1800)
        make_disk(tree, directory / "disk", "5G")


def directory():
    """It holds `disk` and `busybox`."""
    return cached(f"arm64-root-{zlib.crc32(Path(__file__).read_bytes()):08x}", make)
