"""Turns the random benchmark's output into the table and the plot of docs/performance.md."""

import argparse
import statistics
from pathlib import Path

from ..peers.report import Row, read


def _efficiencies(rows: list[Row], library: str) -> list[float]:
    """In rising order. A sparse view cannot reach 1, so its problems are left out."""
    return sorted(float(row[library]) for row in rows if row["sparse"] == "0")


def _print_row(name: str, rows: list[Row]) -> None:
    ours = _efficiencies(rows, "tadwise")
    speed_ups = [float(row["tadwise"]) / float(row["torch"]) for row in rows]
    cells = [
        name,
        str(len(rows)),
        f"{statistics.geometric_mean(ours):.2f}",
        f"{ours[len(ours) // 10]:.2f}",
        f"{statistics.mean(efficiency < 0.5 for efficiency in ours):.1%}",
        f"{statistics.geometric_mean(speed_ups):.1f}",
        f"{statistics.mean(speed_up < 1 / 1.1 for speed_up in speed_ups):.1%}",
    ]
    print("|", " | ".join(cells), "|")


def print_table(rows: list[Row]) -> None:
    print(
        "| Family | Problems | Efficiency | Its 10th percentile | Under 0.5 | Speed-up | Behind |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for family in sorted({row["family"] for row in rows}):
        _print_row(family, [row for row in rows if row["family"] == family])
    _print_row("**all**", rows)


def plot(rows: list[Row], path: Path) -> None:
    from matplotlib import pyplot

    figure, panel = pyplot.subplots(figsize=(8, 4), layout="constrained")
    for library, label in {"tadwise": "tadwise", "torch": "eager PyTorch"}.items():
        values = _efficiencies(rows, library)
        panel.plot([100 * rank / len(values) for rank in range(len(values))], values, label=label)
    panel.set(
        xlabel="percentile of the problems", ylabel="efficiency", xlim=(0, 100), ylim=(0, 1.15)
    )
    panel.grid(alpha=0.3)
    panel.legend(loc="lower right")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.random_problems.report", description=__doc__
    )
    parser.add_argument("results", type=Path)
    parser.add_argument("--plot", type=Path, help="where to draw the efficiencies")
    options = parser.parse_args()
    rows = read(options.results)
    print_table(rows)
    if options.plot:
        plot(rows, options.plot)


if __name__ == "__main__":
    main()
