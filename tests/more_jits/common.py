"""What the tests of this folder share."""

import perf
from rig import Daemon

ORDERS = ("daemon first", "process first")
CUT, GAP = "[cut stack]", "[missing frames]"


def started(order, start, warm, *options):
    """A daemon and a process that `warm` has made compile: under the probes, or before them."""
    daemon = Daemon(*options) if order == "daemon first" else None
    child = start()
    if daemon:
        daemon.sync()
    warm(child)
    daemon = daemon or Daemon(*options)
    daemon.sync()
    return daemon, child


def recording(path, *pids):
    return perf.jitsym_recording("-o", path, *perf.SAMPLING, "-p", ",".join(map(str, pids)))


def assert_named(path, judge, least=0.99, among=None):
    share = perf.rightly_named_share(path, judge, among)
    print(f"{share:.2%} of {len(perf.jit_leaves(path))} samples in JIT code are named")
    assert share >= least


def whole_share(stacks, root):
    """The share of samples whose stacks reach the root. Any other has to be marked."""
    whole = 0
    for stack, count in stacks.items():
        # With the C library's debug symbols, its function has a longer name.
        has_root = any(name.startswith(root) for name in stack[:3])
        assert has_root or stack[0] == CUT, stack
        whole += count * (has_root and GAP not in stack)
    print(f"{whole} of {stacks.total()} stacks are whole")
    assert stacks.total() >= 200
    return whole / stacks.total()
