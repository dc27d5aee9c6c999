"""Runs the tests of tests.txt in an emulated arm64 machine that has no network.

After --short, only their short part. Other arguments go to pytest.

JITSYM_BUILD is the cross build. JITSYM_KERNEL chooses among KERNELS.
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import further
import guest
import ittapi
import java
import mono
import root
from rig import CACHE, PRIVATE, ROOT, WORKLOADS, cached, run

KERNELS = {
    "6.12": (root.SUITE, "linux-image-arm64"),
    "6.12-16k": (root.SUITE, "linux-image-arm64-16k"),
    "6.1": (root.OLDER, "linux-image-arm64"),
}
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in $(cat /modules); do insmod "/$module"; done
mkdir -p /dev /disk
mount -t devtmpfs devtmpfs /dev
mount -t ext4 /dev/vda /disk
mount -t proc proc /disk/proc
mount -t sysfs sysfs /disk/sys
mount -t cgroup2 none /disk/sys/fs/cgroup
mount -t devtmpfs devtmpfs /disk/dev
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000 source /disk/source
mkdir /further
mount -t ext4 /dev/vdb /further 2>/dev/null && for runtime in /further/*/; do
    mkdir -p /disk/{root.CACHE}/${{runtime#/further/}}
    mount --bind $runtime /disk/{root.CACHE}/${{runtime#/further/}}
done
ip link set lo up
cd /disk && mount --move . /
chroot . /bin/sh /source/run.sh
poweroff -f
"""
DRIVE = "format=raw,if=virtio,snapshot=on"
RUN = """export PATH=/usr/sbin:/usr/bin JITSYM_BUILD=/source/build CI=true
export JITSYM_PATIENCE=900 JITSYM_SLOWDOWN=12
# Emulated interrupts are so slow that the kernel would lower the highest rate of samples.
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
cd /source
scripts/sandbox python3 -m pytest -o pythonpath='tests/e2e tests/bench' {arguments}
echo $? >status
"""


def build_workloads(directory):
    """What the tests would compile for themselves, which under emulation takes minutes."""
    library = ittapi.c_library()
    cc = ("aarch64-linux-gnu-gcc", "-O2", "-D_GNU_SOURCE", "-mbranch-protection=standard")
    programs = {
        "minijit": ("minijit.c", "notify.c"),
        "minijit-bare": ("minijit.c",),
        "like-dotnet": ("minijit.c", "-Wl,--defsym=coreclr_initialize=main"),
        "libnotify.so": ("notify.c", "-shared", "-fPIC"),
        "embed_mono": ("embed_mono.c",),
        "itt-events": ("itt/events.c", library / "src/ittnotify/jitprofiling.c"),
    }
    directory.mkdir()
    for name, words in programs.items():
        run(*cc, f"-I{library}/include", "-o", directory / name, *words, cwd=WORKLOADS)
    shutil.copytree(java.classes(), directory / "classes")
    shutil.copy(mono.workload(), directory)


def gather_source(source, arguments):
    for name in ("tests", "scripts"):
        shutil.copytree(ROOT / name, source / name, symlinks=True)
    shutil.copy(ROOT / "pyproject.toml", source)
    (source / "build").mkdir()
    for name in ("jitsymd", "jitsym", "libjitsym-itt.so"):
        shutil.copy(Path(os.environ["JITSYM_BUILD"]) / name, source / "build")
    build_workloads(source / "build/workloads")
    (source / "run.sh").write_text(RUN.format(arguments=shlex.join(arguments)))


def qemu_command(source, is_short):
    name = os.environ.get("JITSYM_KERNEL", "6.12")
    kernel = cached(f"arm64-linux-{name}", lambda to: guest.fetch_kernel(to, *KERNELS[name]))
    system = root.directory()
    disks = [system / "disk"] + ([] if is_short else [further.disk()])
    modules = ("virtio_blk", "crc32c_generic", "ext4")
    return (
        # That processor has pointer authentication. Its own cipher is far quicker than Arm's.
        # With 52-bit addresses (LPA2), a kernel of 16 KiB pages does not boot under QEMU 7.2.
        *("qemu-system-aarch64", "-M", "virt", "-cpu", "max,pauth-impdef=on,sve=off,lpa2=off"),
        *("-smp", "2", "-m", "4G", "-nic", "none", "-nographic", "-monitor", "none", "-no-reboot"),
        *("-kernel", next(path for path in kernel.rglob("vmlinuz*") if path.is_file())),
        *("-initrd", guest.make_initrd(kernel, PRIVATE, INIT, system / "busybox", modules)),
        *("-append", "console=ttyAMA0 quiet panic=-1"),
        *(word for disk in disks for word in ("-drive", f"file={disk},{DRIVE}")),
        *("-virtfs", f"local,path={source},mount_tag=source,security_model=none"),
    )


def pytest_arguments(given):
    marks = "*" if "--short" in given else "* "
    lines = Path(__file__).with_name("tests.txt").read_text().splitlines()
    tests = [f"tests/{line[2:]}" for line in lines if line[0] in marks]
    return [*tests, *(word for word in given if word != "--short")]


def main():
    CACHE.mkdir(parents=True, exist_ok=True)
    PRIVATE.mkdir()
    source = PRIVATE / "source"
    gather_source(source, pytest_arguments(sys.argv[1:]))
    subprocess.run(
        qemu_command(source, "--short" in sys.argv), stdin=subprocess.DEVNULL, check=True
    )
    status = source / "status"
    sys.exit(int(status.read_text()) if status.exists() else "the guest did not run the tests")


if __name__ == "__main__":
    main()
