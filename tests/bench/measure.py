"""Interleaved comparisons, and how they are printed."""

import os
import statistics
import time
from collections import defaultdict

ROUNDS = int(os.environ.get("BENCH_ROUNDS") or 9)


def interleave(variants, rounds=ROUNDS):
    """Each variant's results by round. The order turns, so that none always follows another."""
    results, names = defaultdict(list), list(variants)
    for number in range(rounds):
        for name in names if number % 2 else reversed(names):
            results[name].append(variants[name]())
    return results


def ratios(above, below):
    return [a / b for a, b in zip(above, below, strict=True)]


def show(label, values, target=""):
    """The median, with the quartiles if there are several values."""
    values = values if isinstance(values, list) else [values]
    spread = ""
    if len(values) > 1:
        low, _, high = statistics.quantiles(values, method="inclusive")
        spread = f"[{low:.4g}, {high:.4g}] n={len(values)}"
    print(f"\n{label:<66}{statistics.median(values):>10.4g}  {spread:<28}{target}", end="")


def cpu_seconds(pid):
    """Of all of a process's threads."""
    return time.clock_gettime(~pid << 3 | 2)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def show_mean(label, values, target=""):
    """The mean, with its 95% interval."""
    error = 1.96 * statistics.stdev(values) / len(values) ** 0.5
    spread = f"+- {error:.2g} n={len(values)}"
    print(f"\n{label:<66}{statistics.mean(values):>10.4g}  {spread:<28}{target}", end="")
