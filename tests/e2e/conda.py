"""Private copies of runtimes from conda-forge, fetched on first use and kept in the cache."""

import asyncio
import os
import sys
import tempfile

from rig import CACHE, cached, python_package, run

INSTALLER = "py-rattler==0.30.0"  # the conda project's own library


def environment(name, *packages):
    """The directory in which the packages are installed. The first may be --no-deps."""

    def install(prefix):
        variables = os.environ | {"PYTHONPATH": str(python_package(INSTALLER))}
        run(sys.executable, __file__, prefix, *packages, env=variables, timeout=1800)

    return cached(name, install)


async def install_here(prefix, packages):
    import rattler  # only this process has it on its path

    wanted = [package for package in packages if package != "--no-deps"]
    gateway = rattler.Gateway(cache_dir=CACHE / "conda-index")
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], wanted, gateway, virtual_packages=machine)
    if wanted != packages:
        names = {rattler.MatchSpec(package).name.normalized for package in wanted}
        records = [record for record in records if record.name.normalized in names]
    # The files are hard links into this, so with a shared one they would share their probes too.
    with tempfile.TemporaryDirectory(dir=CACHE) as unpacked:
        await rattler.install(records, prefix, cache_dir=unpacked, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_here(sys.argv[1], sys.argv[2:]))
