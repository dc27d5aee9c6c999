"""Compiles a module with Wasmtime, or runs the last one at 3:1, as each line of input says.

The answer is "done", and after a run also the CLOCK_MONOTONIC time at which each function ended.
"""

import sys
import time

import wasmtime

LOOP = """
(func ${0} (export "{0}") (param i32)
  (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
"""

config = wasmtime.Config()
config.profiler = sys.argv[1]
store = wasmtime.Store(wasmtime.Engine(config))
print("ready", flush=True)
for command, *words in (line.split() for line in sys.stdin):
    ends = []
    if command == "compile":
        text = "".join(LOOP.format(name) for name in words)
        module = wasmtime.Module(store.engine, f"(module {text})")
        exports = wasmtime.Instance(store, module, []).exports(store)
    else:
        for name, seconds in zip(words, (0.45, 0.15), strict=True):
            end = time.thread_time() + seconds
            while time.thread_time() < end:
                exports[name](store, 5_000_000)
            ends.append(time.monotonic())
    print("done", *ends, flush=True)
