"""What perf shows of Node's samples, by the map and after `jitsym inject`."""

import itertools
import re
import shutil

import node
import perf
import pytest
from node import COMPACTING, IN_FOREGROUND, LoggedNode, Node
from rig import SLOWDOWN, STATE, Daemon, jitsym, map_path, wait_for

SERVED = "v8"
LEAVES = ("-e", "cpu-clock/max-stack=1/u", "-F", "4999", "-k", "CLOCK_MONOTONIC")
# The two spinners get one optimized version each, and are not inlined into their caller.
ALIKE = ("--no-turbo-inlining", "--no-maglev", "--no-use-osr", *IN_FOREGROUND)
# A map has one name for each address. With room for two runs of tsc, V8 collects nothing, and so
# uses no address twice.
ROOMY = (
    "--initial-old-space-size=2000",
    "--min-semi-space-size=512",
    "--max-semi-space-size=512",
    "--no-memory-reducer",
)

each_version = pytest.mark.parametrize("version", node.VERSIONS)


def inject(scratch):
    jitsym("inject", "-i", scratch / "perf.data", "-o", scratch / "injected.data")
    return scratch / "injected.data"


@each_version
def test_samples_of_tsc_have_the_names_in_v8s_log_whichever_came_first(version, daemon, scratch):
    def check(first):
        with perf.recording(scratch / "perf.data", child.pid, *LEAVES):
            child.tsc()
        daemon.sync()
        judge = child.judge()
        plain = perf.rightly_named_share(scratch / "perf.data", judge)
        injected = perf.rightly_named_share(inject(scratch), judge)
        print(f"Node {version}, {first} first: {plain:.2%} by the map, {injected:.2%} injected")
        assert min(plain, injected) >= 0.99

    child = LoggedNode(version, scratch, *ROOMY)
    daemon.sync()
    check("daemon")
    daemon.stop()
    map_path(child.pid).unlink()
    for path in STATE.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    daemon = Daemon()
    check("Node")


@each_version
def test_with_no_flags_plain_perf_names_the_function_that_runs(version, daemon, scratch):
    child = Node(version)
    daemon.sync()
    for name in ("heavy", "light"):
        # One long call, so that no other JavaScript is hot enough to be compiled.
        with perf.recording(scratch / name, child.pid, *LEAVES):
            times = child.do(f"during(() => {name}(1e9))")
        daemon.sync()
        markers = map("".join, itertools.product(("", "o"), "^+*", ("", "'")))
        right = {f"JS:{marker}{name} {name}.js:1:16" for marker in markers}
        began, ended = times

        def in_call(leaf, began=began, ended=ended):
            """Outside of it, Node's own JavaScript reads the command and writes the answer."""
            return began < leaf.time < ended

        assert perf.rightly_named_share(scratch / name, lambda _, r=right: r, in_call) >= 0.99


@each_version
def test_injected_profile_of_moving_code_reads_three_to_one(version, daemon, scratch):
    child = LoggedNode(version, scratch, *COMPACTING, *ALIKE)
    daemon.sync()

    def places():
        """Where V8 has had the optimized code of the heavy function."""
        return [
            range(p.start, p.start + p.size)
            for p in child.placements()
            if re.match(r"JS:\*'?heavy ", p.name)
        ]

    def move_from(place):
        child.do("churn(60), collect()")
        return places()[-1] != place

    wait_for(lambda: child.do("ratio(1)") or places())
    child.do("ratio(5)")
    visited = []
    with perf.recording(scratch / "perf.data", child.pid, *LEAVES):
        for _ in range(10):
            visited.append(places()[-1])
            child.do(f"timedRatio(2, {10 * SLOWDOWN})")
            wait_for(lambda: move_from(visited[-1]))
    assert child.finish() == 0
    daemon.sync()
    injected = inject(scratch)
    assert perf.rightly_named_share(injected, child.judge()) >= 0.99
    perf.assert_three_to_one(perf.report(injected), r"heavy\.js", r"light\.js")

    # It was sampled, under its name, in each of the ten places in turn.
    heavy = [leaf for leaf in perf.jit_leaves(injected) if re.match(r"JS:\*'?heavy ", leaf.name)]
    assert all(any(leaf.address in place for place in visited) for leaf in heavy)
    in_order = iter(heavy)  # places can overlap, so an address alone does not tell which it is in
    assert all(any(leaf.address in place for leaf in in_order) for place in visited)
