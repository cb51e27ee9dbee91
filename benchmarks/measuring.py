"""Timing calls, and giving each side a process of its own."""

import contextlib
import ctypes
import gc
import multiprocessing
import re
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# The heap grows for the first few calls, and fresh pages are slow: so many calls, and the fastest pass.
_LEAST_SECONDS, _LEAST_PASSES, _LEAST_CALLS = 1.5, 4, 10


@dataclass
class Timing:
    setting: str
    seconds: float  # a batch: in the fastest pass through all the batches
    compile_seconds: float  # what setting up and the first pass took beyond a later pass
    peak_bytes: int | None
    first_result: np.ndarray


def time_calls(
    setting: str, make: Callable[[], Sequence[Callable[[], Any]]], fetch: Callable[[Any], Any]
) -> Timing:
    """`fetch` brings a result to the host, which waits for the work before it."""
    _reset_peak_memory()
    start = time.perf_counter()
    calls = make()
    results = [fetch(call()) for call in calls]
    first_pass, passes = time.perf_counter() - start, []
    repeats = 1
    while (
        len(passes) < max(_LEAST_PASSES, _LEAST_CALLS / len(calls)) or repeats * sum(passes) < _LEAST_SECONDS
    ):
        start = time.perf_counter()
        fetch([call() for _ in range(repeats) for call in calls][-1])
        passes.append((time.perf_counter() - start) / repeats)
        if repeats * passes[-1] < 0.05:  # so short that waiting for the device would count
            repeats, passes = 2 * repeats, []
    best = min(passes)
    print(f"  {1000 * best / len(calls):9.1f} ms  {setting}", file=sys.stderr)
    return Timing(setting, best / len(calls), max(first_pass - best, 0), _peak_memory(), results[0])


def _reset_peak_memory() -> None:
    gc.collect()
    with contextlib.suppress(OSError, AttributeError):  # Linux with glibc
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")


def _peak_memory() -> int | None:
    status = Path("/proc/self/status")
    found = status.exists() and re.search(r"VmHWM:\s*(\d+)", status.read_text())
    return 1024 * int(found[1]) if found else None


def isolated(function: Callable[..., Any], *args: Any) -> Any:
    """Calls `function` in a new process, so that the two sides share no threads, memory or GPU."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *args).result()
