"""Calls OpenCL from many kinds of Python code, and prints what `traceback` says of each call.

A line has the call's number, which is also its first argument, and then its frames.
"""

import asyncio
import ctypes
import itertools
import multiprocessing
import os
import threading
import traceback

opencl = ctypes.CDLL("libOpenCL.so.1")
platforms = (ctypes.c_void_p * 2000)()
numbers = itertools.count(1)


def describe(number):
    stack = reversed(traceback.extract_stack()[:-1])
    frames = "\t".join(f"{frame.filename}:{frame.lineno}:{frame.name}" for frame in stack)
    os.write(1, f"{number}\t{frames}\n".encode())
    return number


def call(number=None):
    opencl.clGetPlatformIDs(describe(number or next(numbers)), platforms, None)


def generator():
    for _ in range(2):
        yield call()


def delegate():
    yield from generator()


async def coroutine():
    await asyncio.sleep(0)
    call()


class Object:
    def __init__(self):
        call()

    def __del__(self):
        call()

    @property
    def größe(self):
        return call()


def handler():
    try:
        raise ValueError
    except ValueError:
        call()
    finally:
        call()


def many_ways():
    call()
    list(delegate())
    asyncio.run(coroutine())
    handler()
    _ = [call() for _ in range(2)]
    sorted(
        [1, 2],
        key=lambda _: call() or 0,
    )
    # Often enough for the interpreter to specialize the instructions.
    for _ in range(100):
        _ = Object().größe


def generated():
    # Each code object is freed before the next, which then gets its address.
    for index in range(20):
        exec(compile("\n" * (index * 37) + "call()", f"/app/步{index % 2}.py", "exec"))


if __name__ == "__main__":
    many_ways()
    generated()
    thread = threading.Thread(target=many_ways)
    thread.start()
    thread.join()
    for number, method in [(1998, "fork"), (1999, "spawn")]:
        child = multiprocessing.get_context(method).Process(target=call, args=(number,))
        child.start()
        child.join()
