"""Times tadwise and its peers, and prints a table of microseconds per call."""

import argparse
import itertools
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tadwise
import torch

from .call_steps import CALL_CONTENDERS, CALLS, CallStep
from .cases import Case, sweep_cases
from .contenders import CONTENDERS, Run
from .formulas import reference
from .step_contenders import STEP_CONTENDERS
from .step_formulas import step_reference
from .steps import Step
from .timing import copy_rate, measure, wait_for


def is_timed_as_graph(case: Case | Step, device: str, total_bytes: int) -> bool:
    """A small call on a GPU would otherwise time the host's launching of it."""
    return device == "cuda" and total_bytes < (64e6 if isinstance(case, Step) else 32e6)


def listed(table: Path) -> list[Case] | list[Step]:
    header, *rows = (line.split("\t") for line in table.read_text().splitlines())
    if header[1] == "call":
        return [CALLS[row[1]](*row) for row in rows]
    return [Case(*row) for row in rows]


def contenders_of(case: Case | Step, device: str) -> Mapping[str, Callable[..., Run]]:
    if isinstance(case, CallStep):
        return CALL_CONTENDERS
    return STEP_CONTENDERS if isinstance(case, Step) else CONTENDERS[device]


def reference_of(case: Case | Step, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    if isinstance(case, CallStep):
        return case.reference(inputs)
    return step_reference(case, inputs) if isinstance(case, Step) else reference(case, inputs)


def is_right(results: Any, wanted: list[torch.Tensor], strict: bool, is_random: bool) -> bool:
    """Peers round between their steps, so they get more room.

    Each library draws its own random numbers, so then only the moments are compared.
    """
    wait_for(results)
    for result, exact in zip(
        results if isinstance(results, list | tuple) else [results], wanted, strict=True
    ):
        got = result if isinstance(result, torch.Tensor) else torch.from_dlpack(result[...])
        got = got.reshape(exact.shape)
        if is_random:
            moments = [
                torch.stack([x.abs().mean(), x.std()]) for x in (got.double(), exact.double())
            ]
            if not torch.allclose(*moments, rtol=0.01):
                return False
            continue
        if not exact.is_floating_point():
            if not torch.equal(got, exact):
                return False
            continue
        limits = torch.finfo(got.dtype)
        bound = max(limits.eps, 2e-5) * (1 if strict else 16)
        slack = bound * exact.abs().mean() + limits.tiny * limits.eps
        if not ((got.to(exact.dtype) - exact).abs() <= bound * exact.abs() + slack).all():
            return False
    return True


def prepare(case: Case | Step, device: str, names: list[str]) -> tuple[dict[str, Run], int]:
    """The contenders that give the right result, and the case's bytes."""
    inputs = case.make_inputs(device)
    wanted = reference_of(case, inputs)
    is_random = isinstance(case, Step) and case.is_random
    # Each item of a list has the same dtypes.
    outputs = [
        torch.empty_like(exact, dtype=dtype)
        for exact, dtype in zip(wanted, itertools.cycle(case.output_dtypes))
    ]
    runs = {}
    for name in names:
        for output in outputs:
            output.view(-1).view(torch.uint8).fill_(255)
        try:
            run = contenders_of(case, device)[name](case, inputs, outputs)
            wait_for(None)
            results = case.comparable(run(), inputs) if isinstance(case, CallStep) else run()
            if not is_right(results, wanted, name == "tadwise", is_random):
                raise ArithmeticError("wrong result")
            runs[name] = run
        except Exception as failure:
            if name == "tadwise":
                raise RuntimeError(case.id) from failure
            if str(failure):
                print(
                    f"# {case.id}: {name} left out: {str(failure).splitlines()[0][:80]}",
                    file=sys.stderr,
                )
    if isinstance(case, Step):
        return runs, case.floor_bytes(inputs, outputs)
    return runs, sum(tensor.numel() * tensor.itemsize for tensor in inputs + outputs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    parser.add_argument("device", choices=list(CONTENDERS))
    parser.add_argument("--table", type=Path, default=Path(__file__).parents[1] / "cases.tsv")
    parser.add_argument("--sweep", action="store_true", help="the width sweep, not a table")
    parser.add_argument("--cases", default="", help="a regular expression for the ids")
    parser.add_argument("--peers", help="names with commas; all by default")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.02, help="of each round")
    parser.add_argument(
        "--shard",
        default="0/1",
        help="i/n: every nth case, to fill the compilers' caches in parallel",
    )
    options = parser.parse_args()
    device = options.device
    everything = list(sweep_cases(device)) if options.sweep else listed(options.table)
    names = (
        list(contenders_of(everything[0], device))
        if options.peers is None
        else ["tadwise", *filter(None, options.peers.split(","))]
    )
    shard, shard_count = map(int, options.shard.split("/"))
    cases = [case for case in everything if re.search(options.cases, case.id)]

    torch.manual_seed(0)
    handle = tadwise.default_handle(device)
    handle.set("threads", torch.get_num_threads())
    rate = copy_rate(device)
    threads = f", {torch.get_num_threads()} threads, {handle.get('isa')}" if device == "cpu" else ""
    print(f"# {handle.get('name')}{threads}; torch {torch.__version__};", end=" ")
    print(f"copy {rate / 1e3:.1f} GB/s; microseconds per call")
    print("id", "floor", *names, sep="\t")
    for case in cases[shard::shard_count]:
        runs, size = prepare(case, device, names)
        if options.rounds > 0:
            times = measure(
                runs,
                device,
                is_timed_as_graph(case, device, size),
                options.rounds,
                options.seconds,
            )
            print(
                case.id,
                f"{size / rate:.2f}",
                *(f"{times[name]:.2f}" if name in times else "-" for name in names),
                sep="\t",
                flush=True,
            )
        del runs
        if options.rounds == 0 and device == "cuda":
            torch.cuda.empty_cache()  # the other shards need the memory


if __name__ == "__main__":
    main()
