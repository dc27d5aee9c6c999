"""What can make a breakpoint fatal: a library that copies code, and a debugger."""

import os
import signal
import subprocess
from pathlib import Path

from rig import Child, compiled, wait_for


def mover(*options):
    return compiled("move_text.c", f"libanything{len(options)}.so", "-shared", "-fPIC", *options)


class Debugger(Child):
    """gdb, attached. It prints a line each time that the target calls `function`."""

    def __init__(self, pid, function):
        options = ("-q", "-nx", "-iex", "set debuginfod enabled off", "-iex", "set auto-load off")
        super().__init__("gdb", *options, "-p", pid, stderr=subprocess.STDOUT)
        self.target, self.function = pid, function
        self.send("echo attached\\n")
        self.read_until("attached")

    def read_until(self, ending):
        lines = [self.read()]
        while not lines[-1].endswith(ending):
            lines.append(self.read())
        return lines

    def resume(self):
        self.send(f'dprintf *{self.function},"called\\n"\ncontinue\ndetach\necho detached\\n')
        self.read_until("Continuing.")
        wait_for(lambda: "(tracing stop)" not in Path(f"/proc/{self.target}/status").read_text())

    def detach(self):
        """Returns how often its breakpoint fired."""
        os.kill(self.target, signal.SIGINT)
        calls = sum(line.endswith("called") for line in self.read_until("detached"))
        self.finish()
        return calls
