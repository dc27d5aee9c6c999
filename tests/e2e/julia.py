"""Julia, running tests/workloads/driver.jl."""

import conda
from rig import WORKLOADS, Child

VERSIONS = ("1.10", "1.12")


def home(version):
    return conda.environment(f"julia-{version}", f"julia={version}")


def library(version):
    (path,) = {path.resolve() for path in home(version).glob("lib/julia/libLLVM-*jl.so")}
    return path


class Julia(Child):
    """It answers each line with the value of that expression."""

    def __init__(self, version="1.12", *options, **variables):
        command = (home(version) / "bin/julia", "--startup-file=no", *options)
        variables |= {"HOME": "/tmp", "OPENBLAS_NUM_THREADS": "1"}
        super().__init__(*command, WORKLOADS / "driver.jl", env=variables)
        assert self.read() == "ready"
