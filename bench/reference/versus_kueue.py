"""Measures quotum beside Kueue on one machine, and prints the medians as a Markdown table.

The two take turns, so that a noisy minute hurts both. Each run is also logged as it ends.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

# For each scenario its scale, and its measures by their names in the load's output.
SCENARIOS = {
    "handover": (1.0, {"median_handover_ms": "Freed GPUs to the next admission, ms"}),
    "baseline": (
        0.3,
        {
            "controller_cpu_s": "Controller CPU, s",
            "controller_writes_per_workload": "Writes for each Workload",
            "controller_peak_mib": "Peak memory, MiB",
            "wall_s": "Wall time, s",
        },
    ),
    "backlog": (
        1.0,
        {"controller_peak_mib": "Peak memory, MiB", "quota_full_s": "Start to full quota, s"},
    ),
    "wide": (0.2, {"controller_cpu_s": "Controller CPU, s", "wall_s": "Wall time, s"}),
}

Run = dict[str, float]


def play(load: Path, binary: str, scenario: str, scale: float) -> Run:
    command = [sys.executable, str(load), binary, scenario, f"--scale={scale}"]
    line = subprocess.check_output(command, text=True)
    print(Path(binary).name, line, end="", file=sys.stderr)
    run: Run = json.loads(line)
    return run


def row(label: str, runs: list[list[Run]], measure: str) -> str:
    ours, theirs, *floor = (statistics.median(it.get(measure, 0) for it in of) for of in runs)
    alone = f"{floor[0]:g}" if floor and measure == "wall_s" else ""
    return f"| {label} | {ours:g} | {theirs:g} | {theirs / ours:.1f} | {alone} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quotum", help="a release build")
    parser.add_argument("reference", type=Path, help="the folder that has acceptance/load")
    parser.add_argument("kueue", help="Kueue's controller, in a file named kueue")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="default: all")
    parser.add_argument("--scale", type=float, help="in place of each scenario's own")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("| Scenario | Measure | quotum | Kueue | Ratio | No controller |")
    print("| --- " * 6 + "|")
    for scenario in args.scenario or SCENARIOS:
        usual_scale, measures = SCENARIOS[scenario]
        binaries = [args.quotum, args.kueue] + (["none"] if scenario == "baseline" else [])
        runs: list[list[Run]] = [[] for _ in binaries]
        for _ in range(args.rounds):
            for binary, own in zip(binaries, runs, strict=True):
                load = args.reference / "acceptance/load"
                own.append(play(load, binary, scenario, args.scale or usual_scale))
        for measure, words in measures.items():
            print(row(f"{scenario} | {words}", runs, measure), flush=True)


if __name__ == "__main__":
    main()
