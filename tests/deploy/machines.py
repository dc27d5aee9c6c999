"""Rigs that hold a whole system or a container, inside the tests' own sandbox."""

import contextlib
import functools
import hashlib
import os
import re
import subprocess
from pathlib import Path

from rig import PRIVATE, WORKLOADS, Child, cached, new_cgroup, run, wait_for

BUILD = Path(os.environ["JITSYM_BUILD"])


def package():
    (path,) = BUILD.glob("jitsym_*.deb")
    return path


@functools.cache
def static_minijit():
    path = PRIVATE / "minijit-static"
    sources = (WORKLOADS / "minijit.c", WORKLOADS / "notify.c")
    run("cc", "-static", "-O2", "-D_GNU_SOURCE", "-o", path, *sources)
    return path


@contextlib.contextmanager
def own_cgroup():
    """Yields a prefix for commands, under which a new cgroup is the root of a pure v2 tree."""
    enter = 'echo $$ >"$0"/cgroup.procs && exec unshare -Cm sh -c "$@"'
    remount = 'umount -Rl /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup && exec "$@"'
    with new_cgroup() as group:
        yield ("sh", "-c", enter, group, remount, "sh")


def mount_overlay(lower, directory):
    for part in ("upper", "work", "root"):
        (directory / part).mkdir(parents=True)
    layers = f"lowerdir={lower},upperdir={directory}/upper,workdir={directory}/work"
    run("mount", "-t", "overlay", "-o", layers, "overlay", directory / "root")
    return directory / "root"


def base_system():
    """This machine's release, with systemd, perf, its addr2line and what the package needs."""
    depends = run("dpkg-deb", "-f", package(), "Depends").stdout
    tools = ("systemd", "linux-perf", "binutils")
    names = ",".join(sorted({*tools, *re.findall(r"(?:^|, )(\S+)", depends)}))
    release = re.search(r"VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text())[1]
    bootstrap = ("debootstrap", "--variant=minbase", f"--include={names}", release)
    name = f"{release}-{hashlib.sha256(names.encode()).hexdigest()[:8]}"
    return cached(name, lambda directory: run(*bootstrap, directory, timeout=1800))


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


class Machine:
    """Real systemd as pid 1."""

    def __init__(self, root, prefix):
        self.root = root
        options = (
            *("--boot", "--register=no", "--keep-unit", "--private-network", "--console=pipe"),
            "--capability=CAP_BPF,CAP_PERFMON,CAP_CHECKPOINT_RESTORE",
            "--system-call-filter=bpf perf_event_open",
        )
        environment = {**os.environ, "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"}
        nspawn = Child(
            *prefix,
            *("unshare", "--pid", "--fork", "--mount-proc", "--kill-child"),
            "systemd-nspawn",
            "-D",
            root,
            *options,
            env=environment,
            stdout=subprocess.DEVNULL,
        )

        def init():
            assert nspawn.process.poll() is None
            with contextlib.suppress(OSError):
                for pid in (child for outer in children(nspawn.pid) for child in children(outer)):
                    if Path(f"/proc/{pid}/comm").read_text() == "systemd\n":
                        return pid
            return None

        self.enter = (
            "nsenter",
            "--all",
            "--target",
            wait_for(init),
            "env",
            "-i",
            "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        )
        state = ("systemctl", "is-system-running")
        wait_for(lambda: self.run(*state, check=False).stdout.strip() in ("running", "degraded"))

    def run(self, *command, **options):
        return run(*self.enter, *command, **options)

    def property(self, name, unit="jitsymd"):
        return self.run("systemctl", "show", "--value", "-p", name, unit).stdout.strip()
