"""Spends time in spin() under many callers, and says which by Python's own stack traces."""

import ast
import asyncio
import difflib
import inspect
import sys
import threading
import time
import traceback

TRACES = set()


def mix(x):
    return (x * 31 ^ x >> 7) & 0xFFFF


def work():
    x = 1
    for _ in range(5000):
        x = mix(x)


def spin():
    stack = traceback.extract_stack(sys._getframe(1))
    TRACES.add(tuple(f"{frame.filename.split('/')[-1]}:{frame.lineno}" for frame in stack))
    end = time.thread_time() + 0.04
    while time.thread_time() < end:
        work()


class Made:
    def __init__(self, spins):
        if spins:
            spin()


def generate():
    yield spin()


async def wait():
    await asyncio.sleep(0)
    spin()


def down(depth):
    return down(depth - 1) if depth else spin()


def shapes():
    """Each way in which Python comes to call a function."""
    TRACES.clear()
    spin()
    for turn in range(100):  # by the end of which the call is specialized
        Made(turn == 99)
    sorted([1], key=lambda _: spin())
    list(generate())
    asyncio.run(wait())
    down(300)
    thread = threading.Thread(target=spin)
    thread.start()
    thread.join()
    return list(TRACES)


def library():
    text = inspect.getsource(ast)
    again = ast.unparse(ast.parse(text))
    return len(list(difflib.unified_diff(text.splitlines(), again.splitlines())))


def name_of(code):
    return f"py::{code.co_qualname}:{code.co_filename}"


def calls_of(function):
    """Each (caller, callee) that Python's own profiler hook sees, and the generators."""
    found = set()

    def note(frame, event, _):
        if event == "call":
            found.add((frame.f_back.f_code, frame.f_code))

    sys.setprofile(note)
    function()
    sys.setprofile(None)
    generators = [name_of(code) for _, code in found if code.co_flags & inspect.CO_GENERATOR]
    return [list(map(name_of, pair)) for pair in found], generators
