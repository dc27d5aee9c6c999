"""Ruby with YJIT on, running tests/workloads/driver.rb."""

import conda
from rig import WORKLOADS, Child

VERSIONS = ("3.3", "3.4", "4.0")


def home(version):
    return conda.environment(f"ruby-{version}", f"ruby={version}")


def library(version):
    return (home(version) / "lib/libruby.so").resolve()


class Ruby(Child):
    """It answers each line with the value of that expression. `pid` follows a fork."""

    def __init__(self, version="3.4", *options, yjit=True):
        command = (home(version) / "bin/ruby", *["--yjit"] * yjit, *options)
        super().__init__(*command, WORKLOADS / "driver.rb", env={"LANG": "C.UTF-8"})
        while self.read() != "ready":  # it may say where its map is
            pass

    def fork(self):
        """The child answers from now on."""
        self.pid = int(self.ask("become_child"))
