"""Turns the peer benchmark's output into the table or the plot of docs/performance.md."""

import argparse
import csv
import statistics
from collections import defaultdict
from pathlib import Path

Row = dict[str, str]


def read(path: Path) -> list[Row]:
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    return list(csv.DictReader(lines, delimiter="\t"))


def best_peer(row: Row) -> tuple[float, str]:
    return min((float(time), name) for name, time in list(row.items())[3:] if time != "-")


def print_table(rows: list[Row], least_floor: float) -> None:
    print("| Case | µs | Efficiency | Best peer | Its µs | Speed-up |\n|---|--:|--:|---|--:|--:|")
    ratios = defaultdict(list)
    overall = "all but fused" if any(row["id"].startswith("fused/") for row in rows) else "all"
    for row in rows:
        time, floor, (peer_time, peer) = float(row["tadwise"]), float(row["floor"]), best_peer(row)
        print(
            f"| {row['id']} | {time:.1f} | {floor / time:.2f} | {peer} | {peer_time:.1f} |", end=""
        )
        print(f" {peer_time / time:.2f} |")
        family = row["id"].partition("/")[0]
        for group in [family] + [overall] * (family != "fused") if floor >= least_floor else []:
            ratios[group].append((floor / time, peer_time / time))
    for group, pairs in ratios.items():
        efficiency, speed_up = (
            statistics.geometric_mean(values) for values in zip(*pairs, strict=True)
        )
        print(f"| **{group}**, mean of {len(pairs)} | | {efficiency:.2f} | | | {speed_up:.2f} |")


def plot(rows: list[Row], path: Path) -> None:
    from matplotlib import pyplot

    curves: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        family, dtype, width = row["id"].split("/")
        if width.isdigit():
            curves[family][dtype].append(row)
    figure, panels = pyplot.subplots(3, 3, figsize=(12, 8), sharey=True, layout="constrained")
    for panel, (family, by_dtype) in zip(panels.flat, curves.items(), strict=True):
        for number, (dtype, points) in enumerate(by_dtype.items()):
            widths = [int(row["id"].split("/")[2]) for row in points]
            ours = [float(row["floor"]) / float(row["tadwise"]) for row in points]
            theirs = [float(row["floor"]) / best_peer(row)[0] for row in points]
            panel.plot(widths, ours, f"C{number}.-", label=f"tadwise, {dtype}")
            panel.plot(widths, theirs, f"C{number}:", label=f"best peer, {dtype}")
        panel.set(title=family.replace("_", ", "), xscale="log", xlabel="width", ylim=(0, 1.15))
        panel.grid(alpha=0.3)
    figure.supylabel("efficiency")
    figure.legend(*panels.flat[-1].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.report", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--plot", type=Path, help="where to draw a sweep")
    parser.add_argument(
        "--least-floor", type=float, default=0, help="µs, for a case to be in a mean"
    )
    options = parser.parse_args()
    if options.plot:
        plot(read(options.results), options.plot)
    else:
        print_table(read(options.results), options.least_floor)


if __name__ == "__main__":
    main()
