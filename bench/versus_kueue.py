"""Measures quotum under load, alone or beside Kueue, and prints the medians as a Markdown table.

The two take turns, so that a noisy minute hurts both. As each run ends, all its figures go to
standard error as a line of JSON. A run that overdraws a quota or a Node ends the benchmark, and so
does an overload with no eviction.
"""

from __future__ import annotations

import argparse
import json
import sys
from math import inf
from pathlib import Path

from .arguments import program
from .load.contenders import NO_CONTROLLER, contenders, shared_crds
from .load.measures import Figures
from .load.model import Scenario
from .load.overload import Overload
from .load.run import run
from .load.scenarios import SCENARIOS
from .load.table import Table

USUAL_SCALES = dict.fromkeys(SCENARIOS, 1.0) | {"baseline": 0.3, "wide": 0.2}
# It is also played with no controller, which shows how much of its wall time is the server's.
WITH_FLOOR = "baseline"


def positive(text: str) -> float:
    if not 0 < float(text) < inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 -m bench.versus_kueue", description=__doc__)
    parser.add_argument("quotum", type=program, help="a release build")
    parser.add_argument("kueue", type=program, nargs="?", help="the binary of Kueue's controller")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="default: all")
    parser.add_argument("--scale", type=positive, help="in place of each scenario's usual one")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument(
        "--crds", type=Path, metavar="FOLDER", help="Kueue's CRDs, to use in place of quotum's"
    )
    parser.add_argument(
        "--timeout", type=positive, default=1800, metavar="SECONDS", help="default: 1800"
    )
    return parser


def fault(scenario: Scenario, figures: Figures) -> str | None:
    if figures.get("overdrafts"):
        return "overdrew a quota"
    if figures.get("misplacements"):
        return "overdrew a Node or left a pod without one"
    if isinstance(scenario, Overload) and not figures["evictions"]:
        return "evicted nothing"
    return None


def main() -> None:
    parser = argument_parser()
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    crds = shared_crds(arguments.quotum, arguments.crds)
    if not crds:
        parser.error(f"{arguments.crds} has none of Kueue's CRDs in a .yaml file")
    entrants = contenders(arguments.quotum, arguments.kueue)
    table = Table(has_kueue=bool(arguments.kueue))
    print(table.heading(), flush=True)
    for name in arguments.scenario or SCENARIOS:
        scenario = SCENARIOS[name].scaled(arguments.scale or USUAL_SCALES[name])
        runs: dict[str, list[Figures]] = {
            it: [] for it in entrants if it != NO_CONTROLLER or name == WITH_FLOOR
        }
        for _ in range(arguments.rounds):
            for entrant, own in runs.items():
                figures = run(scenario, entrants[entrant], crds, arguments.timeout)
                line = {"scenario": name, "controller": entrant}
                rounded = {measure: round(value, 2) for measure, value in figures.items()}
                print(json.dumps(line | rounded), file=sys.stderr)
                if what := fault(scenario, figures):
                    sys.exit(f"{entrant} {what} in {name}")
                own.append(figures)
        print(table.rows(name, runs), flush=True)


if __name__ == "__main__":
    main()
