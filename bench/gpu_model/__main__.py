"""Print each workload's modelled time, and fail if one is over its budget.

python -m bench.gpu_model [--launches] [--set NAME=JSON] [WORKLOAD ...]
"""

import argparse
import json
import math
import sys
import warnings
from collections import Counter

from kelparray._commands.workloads import WORKLOADS, Arrays

from .bank import on_card
from .budgets import BUDGETS
from .cards import CARD
from .pricing import footprint, price
from .sampling import Sampler


def launches_of(work, sampler, card=CARD, settings=None):
    """Each launch of a workload, as its recipe, counts and price."""
    found = []

    def watch(recipe, layouts, buffers, offsets, scalars):
        counts = sampler.counts(bank, recipe, buffers, offsets, scalars)
        size = recipe.group[0]
        # An operand that is passed twice is read once.
        read = [i not in recipe.writes for i in range(len(layouts))]
        distinct = set(zip(layouts, buffers, offsets, read, strict=True))
        nbytes = footprint(layout for layout, *_ in distinct)
        found.append(
            (recipe, counts, price(card, counts, math.prod(recipe.grid) // size, size, nbytes))
        )

    with on_card(card, work.by_data) as bank:
        bank.tuning = bank.tuning._replace(**settings or {})
        call = work.make(Arrays(work.by_data))
        bank.watcher = watch
        call()
        del call
    return found


def show_launches(launches):
    for recipe, counts, (microseconds, bound, occupancy) in launches:
        size = recipe.group[0]
        print(
            f"    {microseconds:8.1f} µs  {recipe.name:14} {bound:10} "
            f"{math.prod(recipe.grid) // size:7} groups of {size:3}, occupancy {occupancy:4.0%}; "
            + ", ".join(f"{name} {count:.0f}" for name, count in counts.items() if count)
        )


def report(name, launches):
    """Print a workload's row, and say whether it is within its budget."""
    total, by_bound = sum(x.microseconds for _, _, x in launches), Counter()
    for _, _, (microseconds, bound, _) in launches:
        by_bound[bound] += microseconds
    least, (most, most_launches) = WORKLOADS[name].nbytes / CARD.memory_bytes, BUDGETS[name]
    ratio = f"{(total - CARD.launch * len(launches)) / least:.2f}" if least else ""
    within = total <= most and len(launches) <= most_launches
    budget = f"{most:,}; {most_launches}" + " EXCEEDED" * (not within)
    cells = name, f"{total:,.0f}", len(launches), by_bound.most_common(1)[0][0], ratio, budget
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return within


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"any of: {', '.join(WORKLOADS)}")
    parser.add_argument("--launches", action="store_true", help="list every launch")
    parser.add_argument("--set", action="append", default=[], help="a tuning setting, as NAME=JSON")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"no such workload: {', '.join(unknown)}")
    settings = {k: json.loads(v) for k, _, v in (x.partition("=") for x in options.set)}
    warnings.filterwarnings("ignore", "No GPU was found")
    sampler, over = Sampler(), []
    print("These times are modelled, not measured.\n")
    print("| Workload | Modelled µs | Launches | Bound by | Over its bytes' time | Budget |")
    print("|---" * 6 + "|")
    for name in options.workloads or WORKLOADS:
        launches = launches_of(WORKLOADS[name], sampler, settings=settings)
        over += [name] * (not report(name, launches))
        if options.launches:
            show_launches(launches)
    sampler.close()
    if over:
        sys.exit(f"Over budget: {', '.join(over)}")


if __name__ == "__main__":
    main()
