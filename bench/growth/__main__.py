"""Prints how the CPU time of the offline commands grows, as a Markdown table.

Each row compares two runs, made in turn: of two sizes, without and with fair sharing, or of an
older release and this one. It exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from statistics import median

from ..arguments import program
from . import runs, shapes
from .shapes import Case, fair

# Between two sizes, a shorter run counts as this long, since it is mostly the process starting.
LEAST_SECONDS = 0.1
# Each shape with its smaller size, and what that counts.
GROWING: dict[str, tuple[Callable[[int], Case], int, str]] = {
    "wide_fair": (lambda size: fair(shapes.wide(size)), 20, "queues"),
    "status_fair": (lambda size: fair(shapes.status(size)), 20, "queues"),
    "wide": (shapes.wide, 200, "queues"),
    "namespaces": (shapes.namespaces, 100, "namespaces"),
    "namespace_backlog": (shapes.namespace_backlog, 500, "jobs"),
    "nodes": (shapes.nodes, 100, "nodes"),
    "flavors": (shapes.flavors, 3, "flavors"),
    "topology": (shapes.topology, 1000, "nodes"),
    "unscheduled": (shapes.unscheduled, 500, "nodes"),
    "failures": (lambda size: shapes.with_failures(shapes.nodes(size)), 1000, "nodes"),
    "topology_failures": (lambda size: shapes.with_failures(shapes.topology(size)), 1000, "nodes"),
    "explain": (shapes.explain, 10, "queues"),
    "local_queues": (shapes.local_queues, 30, "LocalQueues"),
    "report": (shapes.report, 200, "queues"),
}


@dataclass(frozen=True)
class Comparison:
    """Two cases, each with the binary that runs it."""

    name: str
    label: str
    cases: Callable[[], tuple[Case, Case]]
    binaries: tuple[str, str]
    # The most that the second may cost, as a multiple of the first.
    target: float
    least_seconds: float = 0


def comparisons(quotum: str, released: str | None, itp: Path | None) -> Iterator[Comparison]:
    def sizes(shape: Callable[[int], Case], size: int) -> tuple[Case, Case]:
        return shape(size), shape(10 * size)

    def with_fair(shape: Callable[[], Case]) -> tuple[Case, Case]:
        return (case := shape()), fair(case)

    def twice(shape: Callable[[], Case]) -> tuple[Case, Case]:
        return (case := shape()), case

    for name, (shape, size, unit) in GROWING.items():
        label = f"{size:,} and {10 * size:,} {unit}"
        yield Comparison(
            name, label, partial(sizes, shape, size), (quotum, quotum), 25, LEAST_SECONDS
        )
    plain: dict[str, Callable[[], Case]] = {
        "deep": partial(shapes.deep, 3),
        "backlog": partial(shapes.backlog, 2000),
        **({"itp": partial(shapes.itp, itp)} if itp else {}),
    }
    for name, case in plain.items():
        label = "Without and with fair sharing"
        yield Comparison(name, label, partial(with_fair, case), (quotum, quotum), 10)
    for name, case, target in [
        ("scale", partial(shapes.scale, 1_000_000), 1 / 2),
        ("last_in_line", partial(shapes.last_in_line, 20_000), 1 / 3),
    ]:
        if released:
            label = "The older release and this"
            yield Comparison(name, label, partial(twice, case), (released, quotum), target)


def measure(comparison: Comparison, folder: Path, rounds: int) -> list[float]:
    sides = []
    for index, case in enumerate(comparison.cases()):
        binary, own = comparison.binaries[index], folder / f"{comparison.name}-{index}"
        sides.append((binary, runs.write(case, own, binary), own))
    times = [[runs.cpu_seconds(*it) for it in sides] for _ in range(rounds)]
    return [median(it) for it in zip(*times, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.growth", description=__doc__)
    parser.add_argument("quotum", type=program, help="a release build")
    parser.add_argument("--released", type=program, help="a release build of an older commit")
    parser.add_argument("--itp", type=Path, metavar="FILE", help="ITP's raw-traces.tar.gz")
    parser.add_argument("--shape", action="append", help="default: all")
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3, help="default: 3")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the inputs there")
    arguments = parser.parse_args()
    known = {it.name: it for it in comparisons(arguments.quotum, arguments.released, arguments.itp)}
    if unknown := set(arguments.shape or ()) - set(known):
        parser.error(f"{', '.join(sorted(unknown))}: the shapes here are {', '.join(known)}")

    print("| Shape | Runs | First, s | Second, s | Ratio | Target |\n" + "| --- " * 6 + "|")
    misses = 0
    with tempfile.TemporaryDirectory() as temporary:
        for it in map(known.__getitem__, arguments.shape or known):
            times = measure(it, arguments.keep or Path(temporary), arguments.rounds)
            first, second = (max(seconds, it.least_seconds) for seconds in times)
            is_met = second < inf and second <= it.target * first
            misses += not is_met
            cells = [f"{s:.2f}" if s < inf else f"over {runs.CAP_SECONDS}" for s in times]
            cells.append(f"{second / first:.3g}" if max(times) < inf else "")
            cells.append(f"{it.target:.2g}" + ("" if is_met else ", missed"))
            print(f"| `{it.name}` | {it.label} | {' | '.join(cells)} |", flush=True)
    return min(misses, 1)


if __name__ == "__main__":
    sys.exit(main())
