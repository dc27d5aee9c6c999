"""Private copies of Debian's packages, of any release: unpacked into the cache, never installed."""

import functools
import os
import platform
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from rig import PRIVATE, cached, run

STABLE, NEWEST = "bookworm", "sid"
TRIPLET = f"{platform.machine()}-linux-gnu"


def mirror():
    """The one that this machine gets Debian from."""
    listing = ("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    if shutil.which("apt-get") and not run(*listing).stdout:
        run("apt-get", "-qq", "update", check=False, timeout=1800)
    found = run(*listing).stdout.split() if shutil.which("apt-get") else []
    return found[0] if found else pytest.skip("this needs Debian's packages: run it on Debian")


@functools.cache
def apt_options(suite):
    """For an apt that knows only that release, and has nothing installed.

    The name may end in another architecture, as in trixie:arm64; or JITSYM_DEBIAN_ARCH has one.
    """
    suite, _, architecture = suite.partition(":")
    architecture = architecture or os.environ.get("JITSYM_DEBIAN_ARCH")
    state = Path(tempfile.mkdtemp(dir=PRIVATE))
    (state / "lists/partial").mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(f"deb {mirror()} {suite} main\n")
    settings = {
        "Dir::State::lists": state / "lists",
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "Dir::Etc::sourcelist": state / "sources.list",
        "Dir::Etc::sourceparts": "-",
        "Dir::Etc::trustedparts": "/usr/share/keyrings",
        "APT::Install-Recommends": 0,
        "APT::Sandbox::User": "root",
        "Acquire::Languages": "none",
    }
    if architecture:
        settings |= {"APT::Architecture": architecture, "APT::Architectures": architecture}
    options = [f"-o{name}={value}" for name, value in settings.items()]
    run("apt-get", *options, "-qq", "update", timeout=1800)
    return options


def needed_by(suite, *packages):
    """Those packages, and all that they depend on."""
    plan = run("apt-get", *apt_options(suite), "--simulate", "install", *packages).stdout
    return re.findall(r"^Inst (\S+)", plan, re.MULTILINE)


def unpack(tree, suite, packages):
    with tempfile.TemporaryDirectory() as downloads:
        run("apt-get", *apt_options(suite), "download", *packages, cwd=downloads, timeout=1800)
        for file in Path(downloads).glob("*.deb"):
            run("dpkg-deb", "-x", file, tree, timeout=1800)


def unpacked(name, *packages):
    """The root of the files of those packages of Debian 12."""
    return cached(name, lambda tree: unpack(tree, STABLE, packages))


def unpack_system(tree, suite, packages):
    unpack(tree, suite, needed_by(suite, *packages))
    for folder in ("lib", "lib64"):
        if (tree / folder).is_symlink():
            continue
        if (tree / folder).exists():  # before Debian 13
            run("cp", "-a", tree / folder, tree / "usr")
            shutil.rmtree(tree / folder)
        (tree / folder).symlink_to(f"usr/{folder}")
    for folder in ("dev", "proc", "tmp"):
        (tree / folder).mkdir(exist_ok=True)


def system(name, suite, *packages):
    """A root that has those packages with their libraries, and can be entered by entering()."""
    return cached(name, lambda tree: unpack_system(tree, suite, packages))


def entering(root):
    """The start of a command that runs in that root, as in a container that shares our /tmp."""
    mounts = 'for name in dev proc tmp; do mount --rbind /$name "$0/$name"; done'
    return ("unshare", "--mount", "sh", "-ec", f'{mounts}; exec chroot "$0" "$@"', root)


def loader(root):
    """The start of a command that runs a program with that root's libraries."""
    libraries = root / "usr/lib" / TRIPLET
    return (next(libraries.glob("ld-linux-*")), "--library-path", libraries)


def library_path(root):
    return f"{root}/usr/lib/{TRIPLET}:{root}/lib/{TRIPLET}"


def wrapped(root, program):
    """A script that runs a program of that root among our own files, but with its libraries."""
    script = PRIVATE / f"{root.name}-{Path(program).name}"
    script.write_text(f'#!/bin/sh\nexec {" ".join(map(str, loader(root)))} {root}{program} "$@"\n')
    script.chmod(0o755)
    return script
