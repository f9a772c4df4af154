"""The loads: which queues exist, and which jobs arrive in them when.

The sizes of `baseline` and `wide` follow Kueue's own benchmark. The figures in
docs/measurements.md hold for these shapes only.
"""

from __future__ import annotations

from math import inf

from .model import Scenario, Shape
from .overload import Overload
from .steady import Steady, Stream

SMALL = Shape("small", gpus=1, priority=50)
MEDIUM = Shape("medium", gpus=5, priority=100)
LARGE = Shape("large", gpus=20, priority=200)

SCENARIOS: dict[str, Scenario] = {
    "handover": Steady(
        streams=(Stream(Shape("whole", gpus=20), jobs=40, run_seconds=0.3),),
        is_serial=True,
    ),
    "baseline": Steady(
        cohorts=5,
        queues_per_cohort=6,
        streams=(
            Stream(SMALL, jobs=350, run_seconds=0.2, seconds_apart=0.1),
            Stream(MEDIUM, jobs=100, run_seconds=0.5, seconds_apart=0.5),
            Stream(LARGE, jobs=50, run_seconds=1.0, seconds_apart=1.2),
        ),
    ),
    "backlog": Steady(
        cohorts=10,
        queues_per_cohort=10,
        streams=(Stream(Shape("pending", gpus=8), jobs=200, run_seconds=inf),),
        is_cold_start=True,
    ),
    "wide": Steady(
        cohorts=10,
        queues_per_cohort=100,
        streams=(
            Stream(SMALL, jobs=35, run_seconds=0.15, seconds_apart=0.06),
            Stream(MEDIUM, jobs=11, run_seconds=0.35, seconds_apart=0.3),
            Stream(LARGE, jobs=4, run_seconds=0.7, seconds_apart=0.7),
        ),
    ),
    "jobs": Steady(
        nominal_quota=16,
        streams=(
            Stream(Shape("whole", gpus=16, pods=2), jobs=30, run_seconds=0.3, seconds_apart=0.2),
        ),
        is_serial=True,
        has_real_jobs=True,
    ),
    "fair": Overload(
        queues_per_cohort=200,
        nominal_quota=16,
        mix={
            Shape("one", gpus=1): 0.4,
            Shape("two", gpus=2): 0.2,
            Shape("four", gpus=4): 0.15,
            Shape("eight", gpus=8): 0.2,
            Shape("sixteen", gpus=16, pods=2): 0.05,
        },
        jobs_per_second=10,
        seconds=70,
        has_fair_sharing=True,
    ),
    "topology": Overload(
        queues_per_cohort=20,
        nominal_quota=800,
        mix={
            Shape("one", gpus=1): 0.2,
            Shape("four", gpus=4): 0.2,
            Shape("node", gpus=8): 0.3,
            Shape("four-nodes", gpus=32, pods=4, needs_one_rack=True): 0.15,
            Shape("eight-nodes", gpus=64, pods=8, needs_one_rack=True): 0.1,
            Shape("sixteen-nodes", gpus=128, pods=16, needs_one_rack=True): 0.05,
        },
        jobs_per_second=5,
        seconds=60,
        has_topology=True,
    ),
}
