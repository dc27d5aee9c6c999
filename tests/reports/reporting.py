"""What the tests of reports share."""

import json
import re
from collections import Counter

import perf
from rig import jitsym, run


def described(path, *options):
    return json.loads(jitsym("report", path, "--json", *options).stdout)


def samples_by(rows, key="name"):
    found = Counter()
    for row in rows:
        found[row[key]] += row["samples"]
    return found


def perf_counts(path, field, *options):
    """The samples of each value of one of perf script's fields."""
    text = run(perf.PERF, "script", "-i", path, "-G", "-F", field, perf.NO_KERNEL, *options).stdout
    return Counter(line.strip() for line in text.splitlines())


def table(text, title):
    """The rows of one table of a report, each without its figures."""
    rows = re.search(rf"  {title}.*\n((?:.+\n)+)", text)[1]
    return [re.sub(r"^[-+\d.% ]+", "", row) for row in rows.splitlines()]


def spin(jit, name, microseconds):
    jit.load(0, 32, "caller")
    jit.load(64, 32, name)
    jit.do("spin", 0, 64, microseconds)
