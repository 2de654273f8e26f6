"""Timing, memory, and tables in Markdown."""

import logging
import multiprocessing
import os
import platform
import re
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import gposterior as gpo


def timed(work):
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def ratios(slow, fast, repeats=5):
    """Of two functions that each return a time. They take turns, so that drift cancels."""
    slow(), fast()
    return np.array([slow() / fast() for _ in range(repeats)])


def spread(values):
    middle = np.median(values)
    digits = 0 if middle >= 20 else 1 if middle >= 2 else 2
    return f"{middle:,.{digits}f} ({min(values):,.{digits}f}–{max(values):,.{digits}f})"


def warned(work):
    """The result, and whether a ReliabilityWarning came with it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = work()
    return result, any(x.category is gpo.ReliabilityWarning for x in caught)


def _with_peak(function, *arguments):
    result = function(*arguments)
    if (status := Path("/proc/self/status")).exists():  # ru_maxrss survives exec on Linux.
        return result, int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1e3
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_new_process(function, *arguments):
    """The result, and the peak memory of the process in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def describe_machine():
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    vectors = "AVX-512" if "avx512f" in text else "AVX2" if "avx2" in text else platform.machine()
    print(
        f"{name[1] if name else platform.processor()}, {os.cpu_count()} cores, {vectors}, "
        f"Python {platform.python_version()}, NumPy {np.__version__}"
    )


def quiet_pymc():
    import pymc

    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="pymc|pytensor|arviz")
    return pymc
