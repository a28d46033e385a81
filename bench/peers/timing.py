"""Microseconds per call, with the contenders interleaved."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

Run = Callable[[], Any]

_CALLS_PER_GRAPH = 50


def wait_for(results: Any) -> None:
    """JAX has its own streams, and its own queue on the host."""
    for result in results if isinstance(results, list | tuple) else [results]:
        if hasattr(result, "block_until_ready"):
            result.block_until_ready()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _wait_until_idle() -> None:
    """Idle threads spin, LLVM's OpenMP ones for 0.2 s, and would slow the next contender."""
    pause = 0.005
    for _ in range(200):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return
    raise RuntimeError("a contender's threads do not go to sleep")


def _on_the_clock(run: Run, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls - 1):
        run()
    wait_for(run())
    return (time.perf_counter() - start) / calls * 1e6


def _by_events(run: Run, calls: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    run()  # keeps the GPU busy while the first timed call is queued
    start.record()
    for _ in range(calls):
        run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / calls * 1e3


def _as_graph(run: Run) -> Run:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(_CALLS_PER_GRAPH):
            run()
    replay: Run = graph.replay
    return replay


def measure(
    runs: dict[str, Run], device: str, as_graphs: bool, rounds: int, seconds: float
) -> dict[str, float]:
    """The median over `rounds` of about `seconds` each. Only some libraries can be captured."""
    if as_graphs:
        runs = {name: _as_graph(run) for name, run in runs.items() if name not in ("jax", "cupy")}
    timers = {
        name: _by_events if device == "cuda" and name != "jax" else _on_the_clock for name in runs
    }

    def time_of(name: str, calls: int) -> float:
        if device == "cpu":
            _wait_until_idle()
            runs[name]()  # wakes its threads
        return timers[name](runs[name], calls)

    calls = {name: max(1, round(seconds * 1e6 / time_of(name, 1))) for name in runs}
    samples: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name in runs:
            samples[name].append(time_of(name, calls[name]))
    scale = _CALLS_PER_GRAPH if as_graphs else 1
    return {name: statistics.median(times) / scale for name, times in samples.items()}


def copy_rate(device: str) -> float:
    """Bytes read and written per microsecond, by a large copy."""
    source = torch.rand(2**27 if device == "cuda" else 2**26, device=device)
    target = torch.empty_like(source)
    return (
        2
        * int(source.nbytes)
        / measure({"copy": lambda: target.copy_(source)}, device, False, 7, 0.02)["copy"]
    )
