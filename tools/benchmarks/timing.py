"""Steady-state timing."""

import statistics
import time
from collections.abc import Callable

import torch


def seconds_per_call(call: Callable[[], object], warm_up: int = 30, budget: float = 4.0) -> float:
    """The median of at least three calls, after `warm_up` calls or `budget` seconds of them."""

    def timed() -> float:
        start = time.perf_counter()
        call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def series(least: int, most: int) -> list[float]:
        times = [timed() for _ in range(least)]
        while len(times) < most and sum(times[1:]) < budget:
            times.append(timed())
        return times

    series(2, warm_up)
    return statistics.median(series(3, 200))
