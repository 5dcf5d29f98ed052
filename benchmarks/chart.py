"""Draws every cell of the grid, from the file that `python -m benchmarks.grid --json` wrote."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

COLOURS = {1: "#0072b2", 3: "#009e73", 6: "#e69f00", 10: "#d55e00"}
MARKERS = {1: "o", 3: "s", 6: "^", 10: "D"}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chart", description=__doc__)
    parser.add_argument("cells", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    groups: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for cell in map(json.loads, arguments.cells.read_text(encoding="utf-8").splitlines()):
        # A fit that ended early did less work than its peer.
        if cell["ours"]["rounds"] == cell["theirs"]["rounds"]:
            groups[cell["group"]].append(cell)

    figure, axes = plt.subplots(figsize=(8, 4.4), layout="constrained")
    for depth, offset in zip(COLOURS, np.linspace(-0.27, 0.27, len(COLOURS)), strict=True):
        points = [
            (cell["ratio"], at + offset)
            for at, cells in enumerate(groups.values())
            for cell in cells
            if cell["depth"] == depth
        ]
        label = "Stumps" if depth == 1 else f"Depth {depth}"
        style: dict[str, Any] = {"color": COLOURS[depth], "marker": MARKERS[depth], "alpha": 0.8}
        ratios, heights = np.transpose(points)
        axes.scatter(ratios, heights, s=22, linewidths=0, label=label, **style)
    ticks = [0.2, 0.5, 1, 2, 5, 10, 20, 50, 100]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(groups)), list(groups))
    axes.invert_yaxis()
    axes.axvline(1, color="#444444", linewidth=1)
    axes.grid(axis="x", color="#e4e4e4")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Speed of a fit, over the fastest of LightGBM, XGBoost and CatBoost")
    figure.legend(loc="outside upper center", ncols=len(COLOURS), frameon=False)
    figure.savefig(arguments.picture, dpi=110)


if __name__ == "__main__":
    main()
