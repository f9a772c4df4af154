"""Checks from a run's journal that no limit was passed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from .journal import HOLDERS, Journal, Step
from .model import Job, Queue, Scenario
from .nodes import GPUS_PER_NODE


def overdrafts(scenario: Scenario, journal: Journal) -> int:
    """The admissions that left a queue or its cohort above its limit."""
    queues: Counter[Queue] = Counter()
    cohorts: Counter[str] = Counter()
    count = 0
    for entry in journal.entries:
        queue, gpus = entry.job.queue, HOLDERS[entry.step] * entry.job.shape.gpus
        queues[queue] += gpus
        cohorts[queue.cohort] += gpus
        count += entry.step is Step.ADMITTED and (
            queues[queue] > scenario.queue_limit or cohorts[queue.cohort] > scenario.cohort_quota
        )
    return count


def misplacements(journal: Journal) -> int:
    """The admissions that left a pod without a Node, or a Node with too few GPUs for its pods."""
    placements: dict[Job, Mapping[str, int]] = {}
    nodes: Counter[str] = Counter()
    count = 0
    for entry in journal.entries:
        shape = entry.job.shape
        if entry.step is Step.ADMITTED:
            placements[entry.job] = entry.pods_by_node
        for node, pods in placements.get(entry.job, {}).items():
            nodes[node] += HOLDERS[entry.step] * pods * shape.gpus // shape.pods
        count += entry.step is Step.ADMITTED and (
            sum(entry.pods_by_node.values()) != shape.pods
            or any(nodes[it] > GPUS_PER_NODE for it in entry.pods_by_node)
        )
    return count
