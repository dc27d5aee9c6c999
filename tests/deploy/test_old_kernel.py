"""Debian 12's Linux 6.1 under QEMU. Recordings of all CPUs are made only here."""

import json
import re
import shutil
from pathlib import Path

import churn
import perf
import pytest
from rig import PRIVATE, cached, parse_map, run

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in $(cat /modules); do insmod "/$module"; done
mkdir /host
mount -t 9p -o trans=virtio,version=9p2000.L,cache=loose,msize=512000,ro host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t cgroup2 none /host/sys/fs/cgroup
mount -t devtmpfs devtmpfs /host/dev
for directory in tmp run var/lib/jitsymd; do mount -t tmpfs tmpfs /host/$directory; done
mkdir -p /host{scratch}
mount -t 9p -o trans=virtio,version=9p2000.L scratch /host{scratch}
chroot /host /bin/sh -ex {scratch}/guest.sh
poweroff -f
"""

GUEST = """
export PATH=/usr/bin:/bin
mkdir /tmp/work && cd /tmp/work
cp {scratch}/jitsymd {scratch}/jitsym {scratch}/minijit .
uname -r >{scratch}/release
./jitsymd --verbose --probe-under /tmp/work &
daemon=$!
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/jit
mkfifo input output
sh -c 'echo $$ >/sys/fs/cgroup/jit/cgroup.procs; exec ./minijit' <input >output &
jit=$!
exec 3>input 4<output
ask() {{ echo "$*" >&3; read -r _ <&4; }}
read -r _ <&4
until ./jitsym sync 2>/dev/null; do kill -0 $daemon; sleep 1; done
ask flood 4096 1000 1000 f
./jitsym sync
cp /tmp/perf-$jit.map {scratch}/map
# An emulated machine has no stable TSC, so perf's own clock stands still at times.
{perf} record -e cpu-clock -o unsteady.in true
./jitsym inject -i unsteady.in -o unsteady 2>{scratch}/warning
for scope in all cgroup; do
    [ $scope = all ] && only= || only='-G jit'
    {perf} record -a -g -k mono -e cpu-clock -F 500 $only -o $scope.in -- \\
        sh -c 'echo churn 40 60000 1 0 >&3; read -r _ <&4'
    ./jitsym inject -i $scope.in -o {scratch}/$scope 2>&1 | cat
done
./jitsym status --json >{scratch}/status
"""


def fetch_kernel(directory):
    directory.mkdir()
    found = run("apt-cache", "search", "--names-only", r"^linux-image-6\.1\.0-[0-9]+-amd64$").stdout
    names = sorted(
        re.findall(r"^\S+", found, re.MULTILINE), key=lambda name: int(name.split("-")[3])
    )
    if not names:
        pytest.skip("Linux 6.1 comes from Debian 12's packages: run this on Debian 12")
    run("apt-get", "download", names[-1], cwd=directory, timeout=1800)
    run("dpkg-deb", "-x", next(directory.glob("*.deb")), directory, timeout=1800)
    run("depmod", "-b", directory, names[-1].removeprefix("linux-image-"))


def make_initrd(kernel, scratch):
    (release,) = (kernel / "lib/modules").iterdir()
    tree = scratch / "initrd"
    (tree / "bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", tree / "bin")
    wanted = ("--show-depends", "-a", "virtio_pci", "9pnet_virtio", "9p")
    listed = run("modprobe", "-d", kernel, "-S", release.name, *wanted).stdout
    modules = list(dict.fromkeys(re.findall(r"^insmod (\S+)", listed, re.MULTILINE)))
    (tree / "modules").write_text(" ".join(Path(shutil.copy(path, tree)).name for path in modules))
    (tree / "init").write_text(INIT.format(scratch=scratch))
    (tree / "init").chmod(0o755)
    run("sh", "-c", "find . | cpio -o -H newc >../initrd.cpio", cwd=tree)
    return scratch / "initrd.cpio"


def test_every_program_loads_and_itt_code_is_named_on_linux_6_1(scratch):
    kernel = cached("linux-6.1", fetch_kernel)
    for name in ("jitsymd", "jitsym", "minijit"):
        shutil.copy(PRIVATE / name, scratch)
    (scratch / "guest.sh").write_text(GUEST.format(scratch=scratch, perf=perf.PERF))
    console = run(
        *(
            "qemu-system-x86_64",
            "-accel",
            "tcg",
            "-cpu",
            "max",
            "-smp",
            2,
            "-m",
            1024,
            "-nic",
            "none",
        ),
        *("-nographic", "-no-reboot", "-kernel", next(kernel.glob("boot/vmlinuz-*"))),
        *("-initrd", make_initrd(kernel, scratch), "-append", "console=ttyS0 quiet panic=-1"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        *("-virtfs", f"local,path={scratch},mount_tag=scratch,security_model=none"),
        input="",
        errors="replace",
        timeout=900,
    ).stdout
    assert (scratch / "status").exists(), console[-6000:]
    assert "no stable TSC" in (scratch / "warning").read_text()
    status = json.loads((scratch / "status").read_text())
    assert (scratch / "release").read_text().startswith("6.1.")
    assert (status["attach"], status["events"], status["dropped"]) == (
        "perf_event",
        1000 + 2 * 160,
        0,
    )
    assert [name for _, _, name in parse_map((scratch / "map").read_text())] == [
        f"f_{n}" for n in range(1000)
    ]
    for scope in ("all", "cgroup"):
        churn.assert_right(scratch / scope, rounds=40)
