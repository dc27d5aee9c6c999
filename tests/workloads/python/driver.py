"""Evaluates each line of its input, and answers in JSON."""

import _opcode
import contextlib
import ctypes
import gc
import hashlib
import json
import multiprocessing
import os
import sys
import time
import types

import loops

KEPT = []
# 3.14 never frees a loop's executor, so only a side exit's address can be reused.
ASIDE = sys.version_info[:2] == (3, 14)
SPIN = """
def {}(n, aside=False):
    a = b = 1
    for _ in range(n):
        if aside:
            a, b = b, a
        a, b = b, a"""
# 3.13 and 3.15 spend most of so short a loop in native code, which leaves few samples to compare.
SPIN += "; a, b = b, a" * (0 if sys.version_info[:2] == (3, 14) else 4) + "\n"


def describe(executor):
    children = gc.get_referents(executor)
    return {
        "executor": hex(id(executor)),
        "valid": executor.is_valid(),
        "digest": hashlib.sha256(executor.get_jit_code()).hexdigest(),
        "uops": [(uop[0], uop[2], uop[3]) for uop in executor],
        "children": [hex(id(child)) for child in children],
        "sides": [
            describe(c)
            for c in children
            if len(c) > 1 and id(c) not in describe.seen and not describe.seen.add(id(c))
        ],
    }


def executors():
    """What the runtime itself says of each executor in any function's bytecode."""
    codes = {
        id(f.__code__): f.__code__
        for f in gc.get_objects()
        if isinstance(f, types.FunctionType)
        and f.__module__ in ("loops", "difflib", "textwrap", "fractions")
    }
    found = [each for code in codes.values() for each in executors_of(code)]
    describe.seen = {id(executor) for _, _, executor in found}
    return [
        {
            "code": hex(id(code)),
            "offset": offset,
            "function": code.co_qualname,
            "file": code.co_filename,
            "lines": list(code.co_lines()),
            **describe(executor),
        }
        for code, offset, executor in found
    ]


def executors_of(code):
    for offset in range(0, len(code.co_code), 2):
        with contextlib.suppress(ValueError):
            yield code, offset, _opcode.get_executor(code, offset)


def spinner(name):
    """A new function that is compiled already. In 3.14 it is to be run through a side exit."""
    scope = {}
    exec(compile(SPIN.format(name), "spin.py", "exec"), scope)
    function = scope[name]
    KEPT.append(function)
    while not any(executors_of(function.__code__)):
        function(500)
    if ASIDE:
        function(4200, True)
    return function


def spend(milliseconds, function, *arguments):
    """Calls it for so much CPU time, which unlike a count holds however the speed varies."""
    end = time.thread_time() + milliseconds / 1000
    while time.thread_time() < end:
        function(*arguments)


def code_range(executor):
    """Of all that the executor's words point to, the place that holds its get_jit_code()."""
    code = executor.get_jit_code()
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        for word in (ctypes.c_int64 * 16).from_address(id(executor)):
            with contextlib.suppress(OSError, OverflowError):
                if os.pread(memory.fileno(), len(code), word) == code:
                    return word, len(code)
    raise LookupError(executor)


def code_ranges(function):
    """Of its loops and their side exits. A trace of one micro-op is the stub of a cold exit."""
    roots = [executor for _, _, executor in executors_of(function.__code__)]
    return [code_range(e) for e in roots + gc.get_referents(*roots) if len(e) > 1]


def ratio(rounds, milliseconds, churn=False, weights=(3, 1)):
    """Runs a heavy and a light function by turns, and returns when and where each ran.

    Each round has new functions, since two copies of one loop can differ in speed.
    """
    turns = []
    for number in range(rounds):
        for kind, weight in zip(("heavy", "light"), weights, strict=True):
            name = f"{kind}_{number}" if churn else kind
            turn = {"name": name, "began": time.monotonic()}
            function = spinner(name)
            turn |= {"ranges": code_ranges(function), "compiled": time.monotonic()}
            spend(weight * milliseconds, function, 5000, ASIDE)
            turns.append(turn | {"ended": time.monotonic()})
            if churn:
                invalidate()
    return turns


def invalidate():
    """Frees all that the runtime is willing to free."""
    sys._clear_internal_caches()
    gc.collect(0)
    if sys.version_info >= (3, 15):  # which would free them only a thousand traces later
        api = ctypes.pythonapi
        api.PyInterpreterState_Get.restype = ctypes.c_void_p
        api._Py_ClearExecutorDeletionList(ctypes.c_void_p(api.PyInterpreterState_Get()))


def fork():
    """A worker answers until it reads an empty line."""
    worker = multiprocessing.get_context("fork").Process(target=serve, args=[os.dup(0)])
    worker.start()
    worker.join()


def subinterpreter(name):
    """CPython turns the JIT on only in the main interpreter; in 3.13 another can ask for it."""
    import _interpreters

    interpreter = _interpreters.create()
    KEPT.append(interpreter)
    switch = "import _testinternalcapi as t; t.set_optimizer(t.new_uop_optimizer())"
    if sys.version_info >= (3, 14):
        switch = "import sys; assert not sys._jit.is_enabled()"
    return _interpreters.exec(interpreter, f"{switch}{SPIN.format(name)}\n{name}(10000)")


def serve(descriptor):
    print(os.getpid(), flush=True)
    with open(descriptor, "rb", buffering=0) as commands:
        while command := commands.readline().strip():
            print(json.dumps(eval(command, globals() | vars(loops))), flush=True)


serve(0)
