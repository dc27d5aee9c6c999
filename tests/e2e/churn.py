"""Judging a profile of minijit's `churn`, in which many functions take turns at one address."""

import re

import perf
from rig import SLOT


def samples(path, *options, **run_options):
    """The (leaf, caller) of each sample in the churned code."""
    stacks = perf.stacks(path, *options, **run_options)
    return [stack[:2] for stack in stacks if perf.is_jit(stack[0])]


def assert_right(path, *options, rounds=1, **run_options):
    """A function's place in its slot says whether it is a heavy or a light one."""
    seen = samples(path, *options, **run_options)
    assert len(seen) >= 500
    numbers = []
    for leaf, caller in seen:
        match = re.fullmatch(r"(via_)?(heavy|light)_(\d+)", leaf.name)
        assert match, leaf
        assert (leaf.offset >= SLOT // 2) == (match[2] == "light"), leaf
        callers = (f"via_{leaf.name}", "[missing frames]")
        assert match[1] or not perf.is_jit(caller) or caller.name in callers
        numbers.append(int(match[3]))
    assert numbers == sorted(numbers)
    assert len(set(numbers)) >= 0.9 * rounds
    assert sum(caller.name.startswith("via_") for _, caller in seen) >= 0.98 * len(seen)
    counts = perf.report(path, *options, **run_options)
    perf.assert_three_to_one(counts, "^heavy_", "^light_")
