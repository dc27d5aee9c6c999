"""Stops a thread at each instruction, so that a recording of context switches samples each."""

import contextlib
import ctypes
import os
import signal
from collections import Counter
from pathlib import Path

from rig import wait_for

SEIZE, INTERRUPT, SINGLE_STEP, DETACH = 0x4206, 0x4207, 9, 17
EVERY_SWITCH = ("-e", "context-switches", "-c", 1, "--call-graph", "dwarf,32768", "-m", "128M")
WAIT_FOR_THREADS = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)


def ptrace(request, tid, data=None):
    assert libc.ptrace(request, tid, None, data) == 0, os.strerror(ctypes.get_errno())


def busy_thread(pid):
    """Waits for one that works for a fifth of a second."""

    def seconds():
        found = Counter()
        for task in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):  # it has ended
                found[int(task.name)] = int((task / "schedstat").read_text().split()[0]) / 1e9
        return found

    before = seconds()
    return wait_for(lambda: next((t for t, s in (seconds() - before).items() if s > 0.2), None))


@contextlib.contextmanager
def stopped(tid):
    """A tracer that seizes is no debugger to the daemon, so the probes stay in."""
    ptrace(SEIZE, tid)
    ptrace(INTERRUPT, tid)
    os.waitpid(tid, WAIT_FOR_THREADS)
    yield
    ptrace(DETACH, tid)


def step(tid):
    pending = 0
    while pending != signal.SIGTRAP:
        # A runtime stops its threads with signals, so these must reach it.
        ptrace(SINGLE_STEP, tid, ctypes.c_long(pending))
        pending = os.WSTOPSIG(os.waitpid(tid, WAIT_FOR_THREADS)[1])
