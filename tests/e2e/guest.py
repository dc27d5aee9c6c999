"""Debian's kernels under QEMU. Recordings of all CPUs are made only here."""

import re
import shutil
from pathlib import Path

import debian
from rig import PRIVATE, cached, run

SUITES = {"5.10": "bullseye", "6.1": debian.STABLE, "newest": debian.NEWEST}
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
# Under a mere chroot, a container's files would have /host in their paths.
cd /host && mount --move . /
chroot . /bin/sh -ex {scratch}/guest.sh
poweroff -f
"""


def fetch_kernel(directory, suite, package="linux-image-amd64"):
    needed = debian.needed_by(suite, package)
    debian.unpack(directory, suite, [name for name in needed if re.match(r"linux-.*\d", name)])
    if not (directory / "lib").exists():
        (directory / "lib").symlink_to("usr/lib")
    (release,) = (directory / "lib/modules").iterdir()
    run("depmod", "-b", directory, release.name)


def make_initrd(kernel, scratch, init, busybox="/bin/busybox", more_modules=()):
    (release,) = (kernel / "lib/modules").iterdir()
    tree = scratch / "initrd"
    (tree / "bin").mkdir(parents=True)
    shutil.copy(busybox, tree / "bin")
    wanted = ("--show-depends", "-a", "virtio_pci", "9pnet_virtio", "9p", *more_modules)
    listed = run("modprobe", "-d", kernel, "-S", release.name, *wanted).stdout
    modules = list(dict.fromkeys(re.findall(r"^insmod (\S+)", listed, re.MULTILINE)))
    (tree / "modules").write_text(" ".join(Path(shutil.copy(path, tree)).name for path in modules))
    (tree / "init").write_text(init)
    (tree / "init").chmod(0o755)
    run("sh", "-c", "find . | cpio -o -H newc >../initrd.cpio", cwd=tree)
    return scratch / "initrd.cpio"


def run_script(script, scratch, linux="6.1"):
    """Returns the console's text. The guest can read our files, and write only to `scratch`."""
    kernel = cached(f"linux-{linux}", lambda directory: fetch_kernel(directory, SUITES[linux]))
    for name in ("jitsymd", "jitsym", "minijit"):
        shutil.copy(PRIVATE / name, scratch)
    (scratch / "guest.sh").write_text(script)
    return run(
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", 2, "-m", 3072),
        *("-nic", "none", "-nographic", "-no-reboot"),
        *("-kernel", next(path for path in kernel.rglob("vmlinuz*") if path.is_file())),
        *("-initrd", make_initrd(kernel, scratch, INIT.format(scratch=scratch))),
        *("-append", "console=ttyS0 quiet panic=-1"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        *("-virtfs", f"local,path={scratch},mount_tag=scratch,security_model=none"),
        input="",
        errors="replace",
        timeout=1200,
    ).stdout
