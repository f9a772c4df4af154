"""The medians of the runs as a Markdown table."""

from __future__ import annotations

from statistics import median

from .contenders import KUEUE, NO_CONTROLLER, QUOTUM
from .measures import Figures

RATIO = "Ratio"
LABELS = {
    "admissions": "Admissions",
    "controller_cpu_s": "Controller CPU, s",
    "controller_peak_mib": "Peak memory, MiB",
    "controller_writes_per_workload": "Writes for each Workload",
    "evictions": "Evictions",
    "median_handover_ms": "Freed GPUs to the next admission, ms",
    "median_to_pods_ms": "A Job's end to the next one's pods, ms",
    "quota_full_s": "Start to full quota, s",
    "quota_used_percent": "Quota in use, %",
    "wall_s": "Wall time, s",
}
# An overload ends on time, so these show whether the controllers did the same work for their CPU.
WORK_DONE = ["admissions", "evictions", "quota_used_percent"]
ROWS = {
    "handover": ["median_handover_ms"],
    "baseline": [
        "controller_cpu_s",
        "controller_writes_per_workload",
        "controller_peak_mib",
        "wall_s",
    ],
    "backlog": ["controller_peak_mib", "quota_full_s"],
    "wide": ["controller_cpu_s", "wall_s"],
    "jobs": ["median_to_pods_ms", "median_handover_ms"],
    "fair": ["controller_cpu_s", *WORK_DONE],
    "topology": ["controller_cpu_s", "controller_peak_mib", *WORK_DONE],
}


class Table:
    def __init__(self, has_kueue: bool):
        self._columns = [QUOTUM, *([KUEUE, RATIO] if has_kueue else []), NO_CONTROLLER]

    def heading(self) -> str:
        names = ["Scenario", "Measure", *self._columns]
        return "\n".join([_line(names), _line(["---"] * len(names))])

    def rows(self, scenario: str, runs: dict[str, list[Figures]]) -> str:
        return "\n".join(self._row(scenario, measure, runs) for measure in ROWS[scenario])

    def _row(self, scenario: str, measure: str, runs: dict[str, list[Figures]]) -> str:
        medians = {
            column: median(it[measure] for it in own)
            for column, own in runs.items()
            if measure in own[0] and (column != NO_CONTROLLER or measure == "wall_s")
        }
        cells = {column: f"{round(value, 2):g}" for column, value in medians.items()}
        if KUEUE in medians and medians[QUOTUM]:
            cells[RATIO] = f"{medians[KUEUE] / medians[QUOTUM]:.1f}"
        return _line([scenario, LABELS[measure], *(cells.get(it, "") for it in self._columns)])


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
