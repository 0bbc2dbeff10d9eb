"""Draw the README's chart from a benchmark run.

KELPARRAY_BENCH_JSON=ratios.json make bench
python bench/make_chart.py ratios.json docs/speed.png "the device, in words"
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

HEADLINES = ("captured", "matmul 1024")
COLOURS = {"NumPy": "#3b75af", "PyTorch": "#d9772b"}


def main(source, target, device):
    rows = [
        (label.replace("`", ""), peer, theirs / ours)
        for label, ours, peer, theirs, _ in json.loads(Path(source).read_text())
        if peer in COLOURS and any(word in label for word in HEADLINES)
    ]
    rows.sort(key=lambda row: (row[1], row[2]))
    figure = Figure(figsize=(8, 0.36 * len(rows) + 1.1), layout="constrained")
    axes = figure.subplots()
    for peer, colour in COLOURS.items():
        own = [(label, ratio) for label, name, ratio in rows if name == peer]
        bars = axes.barh(*zip(*own, strict=True), color=colour, label=f"against {peer}")
        axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Times as fast as the peer, on the same cores")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.suptitle(device, fontsize=11)
    figure.savefig(target, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
