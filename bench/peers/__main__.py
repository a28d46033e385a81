"""Times tadwise and its peers, and prints a table of microseconds per call."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any

import tadwise
import torch

from .cases import Case, listed_cases, sweep_cases
from .contenders import CONTENDERS, Run
from .formulas import reference
from .timing import copy_rate, measure, wait_for

_GRAPH_BELOW_BYTES = 32e6


def is_right(results: Any, wanted: list[torch.Tensor], strict: bool) -> bool:
    """Peers round between their steps, so they get more room."""
    wait_for(results)
    for result, exact in zip(
        results if isinstance(results, list | tuple) else [results], wanted, strict=True
    ):
        got = result if isinstance(result, torch.Tensor) else torch.from_dlpack(result[...])
        got = got.reshape(exact.shape)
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


def prepare(case: Case, device: str, names: list[str]) -> tuple[dict[str, Run], int]:
    """The contenders that give the right result, and the case's bytes."""
    inputs = case.make_inputs(device)
    wanted = reference(case, inputs)
    outputs = [
        torch.empty_like(exact, dtype=dtype)
        for exact, dtype in zip(wanted, case.output_dtypes, strict=True)
    ]
    runs = {}
    for name in names:
        for output in outputs:
            output.view(-1).view(torch.uint8).fill_(255)
        try:
            run = CONTENDERS[device][name](case, inputs, outputs)
            wait_for(None)
            if not is_right(run(), wanted, strict=name == "tadwise"):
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
    names = (
        list(CONTENDERS[device])
        if options.peers is None
        else ["tadwise", *filter(None, options.peers.split(","))]
    )
    shard, shard_count = map(int, options.shard.split("/"))
    cases = [
        case
        for case in (sweep_cases(device) if options.sweep else listed_cases(options.table))
        if re.search(options.cases, case.id)
    ]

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
                device == "cuda" and size < _GRAPH_BELOW_BYTES,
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
