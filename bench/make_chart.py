"""Draw the README's chart from benchmark runs. Each bar is a median, with the range over the runs.

for run in 1 2 3; do KELPARRAY_BENCH_JSON=ratios-$run.json make bench; done
python bench/make_chart.py docs/speed.png "the device, in words" ratios-*.json
"""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

HEADLINES = ("captured", "matmul 1024")
COLOURS = {"NumPy": "#3b75af", "PyTorch": "#e8b087", "PyTorch at its best": "#d9772b"}


def main(target, device, *sources):
    ratios = defaultdict(list)
    for source in sources:
        for label, ours, peer, theirs, _ in json.loads(Path(source).read_text()):
            if peer in COLOURS and any(word in label for word in HEADLINES):
                ratios[label.replace("`", ""), peer].append(theirs / ours)
    rows = sorted(ratios, key=lambda row: (row[1] == "NumPy", row))
    figure = Figure(figsize=(8, 0.3 * len(rows) + 1.1), layout="constrained")
    axes = figure.subplots()
    for peer, colour in COLOURS.items():
        own = {place: ratios[row] for place, row in enumerate(rows) if row[1] == peer}
        middles = [statistics.median(runs) for runs in own.values()]
        spans = [(m - min(r), max(r) - m) for m, r in zip(middles, own.values(), strict=True)]
        errors = list(zip(*spans, strict=True))
        bars = axes.barh(list(own), middles, xerr=errors, color=colour, label=f"against {peer}")
        axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.set_yticks(range(len(rows)), [label for label, _ in rows])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Times as fast as the peer, on the same cores")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.suptitle(device, fontsize=11)
    figure.savefig(target, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
