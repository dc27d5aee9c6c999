"""For each line of input, runs two functions of Numba's for that many milliseconds of CPU."""

import sys
import time

import numba


@numba.njit(_dbg_optnone=True, debug=True)
def inner(x):
    for i in range(100000):
        x = (x * 31 + i) % 1000003
    return x


@numba.njit(_dbg_optnone=True, debug=True)
def outer(x):
    return inner(x) + 1


outer(1)
print("ready", flush=True)
for line in sys.stdin:
    end = time.process_time() + int(line) / 1000
    while time.process_time() < end:
        outer(1)
    print("done", flush=True)
