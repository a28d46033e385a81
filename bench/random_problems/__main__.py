"""Checks and times random problems beside eager PyTorch, and writes their efficiencies."""

import argparse
import multiprocessing
import sys
from functools import partial

import torch

from ..peers.timing import copy_rate, measure
from .problems import Problem, draw_problem

# The bytes of a problem's operands, which should be well past the caches.
_SIZES = {"cuda": (100e6, 400e6), "cpu": (10e6, 30e6)}


def _allocate(problem: Problem, device: str) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    inputs = {name: view.allocate(device) for name, view in problem.inputs.items()}
    return problem.output.allocate(device), inputs


def _compile(seed: int, number: int) -> None:
    """Leaves the problem's kernels in the cache on disk."""
    problem = draw_problem(seed, number, *_SIZES["cuda"])
    out, inputs = _allocate(problem, "cuda")
    problem.ours(out, **inputs)
    torch.cuda.synchronize()


def _is_right(problem: Problem, out: torch.Tensor, inputs: dict[str, torch.Tensor]) -> bool:
    """Compares with PyTorch in f64. It only guards the timing; the tests hold the exact bounds."""
    problem.ours(out, **inputs)
    wide = {name: x.double() if x.is_floating_point() else x for name, x in inputs.items()}
    wanted = problem.eager(**wide).to(out.dtype)
    tolerance = 0.01 if out.is_floating_point() else 0
    return bool(torch.allclose(out, wanted, rtol=tolerance, atol=tolerance / 10))


def _time(problem: Problem, device: str) -> dict[str, float] | None:
    """Microseconds for each library, or None if the result is wrong."""
    out, inputs = _allocate(problem, device)
    if not _is_right(problem, out, inputs):
        return None
    runs = {
        "tadwise": lambda: problem.ours(out, **inputs),
        "torch": lambda: problem.eager(**inputs),
    }
    return measure(runs, device, as_graphs=False, rounds=3, seconds=0.001)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.random_problems", description=__doc__)
    parser.add_argument("device", choices=list(_SIZES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the first problem")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=0, help="processes that compile kernels ahead")
    options = parser.parse_args()
    numbers = range(options.first, options.first + options.count)
    if options.jobs > 0 and options.device == "cuda":
        with multiprocessing.Pool(options.jobs) as pool:
            pool.map(partial(_compile, options.seed), numbers, chunksize=1)

    rate = copy_rate(options.device)
    print(f"# seed {options.seed}, at a copy rate of {rate / 1e3:.0f} GB/s")
    print("number\tfamily\ttadwise\ttorch\tsparse\tproblem")
    wrong = []
    for number in numbers:
        problem = draw_problem(options.seed, number, *_SIZES[options.device])
        times = _time(problem, options.device)
        if times is None:
            wrong.append(f"{number}: {problem}")
            continue
        efficiencies = [f"{problem.nbytes / rate / time:.4g}" for time in times.values()]
        is_sparse = any(view.is_sparse for view in problem.views)
        print(number, problem.family, *efficiencies, int(is_sparse), problem, sep="\t", flush=True)
    if wrong:
        sys.exit("\n".join(["These results were wrong:", *wrong]))


if __name__ == "__main__":
    main()
