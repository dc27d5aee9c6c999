"""step() has nearly all the work, and a side exit leaves its branch."""

import difflib
import fractions
import textwrap
import time


def step(i, x):
    if i % 3:
        return x * 0.5 + x * 0.25 + x * 0.125 + 1.0
    return x * 0.25 + x * 0.125 + x * 0.0625 + 2.0


def loop():
    x = 1.0
    for i in range(100000):
        x = step(i, x)


def library():
    lines = textwrap.wrap(difflib.SequenceMatcher.__doc__, 30)
    list(difflib.ndiff(lines[:40], [line.upper()[:3] + line[3:] for line in lines[:40]]))
    sum(fractions.Fraction(1, n % 50 + 1) for n in range(5000))


for work in (loop, library):
    end = time.process_time() + 0.6
    while time.process_time() < end:
        work()
