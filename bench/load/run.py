"""One run: a fresh control plane, one controller and one scenario, from start to figures."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tests.harness.cluster import Cluster, running_cluster
from tests.harness.controller import Controller
from tests.harness.objects import Object

from . import measures, nodes, objects
from .contenders import Contender, settings_for
from .job_player import JobPlayer
from .journal import Step
from .measures import Figures, Meters
from .model import Scenario
from .overload import Overload
from .player import SUBMITTERS, Player
from .steady import Steady
from .workload_player import WorkloadPlayer

# For a controller that is ready to take in the queues, before the first job arrives.
WARM_UP_SECONDS = 3
# After a cold start has filled the quota, for what the controller does about the jobs left over.
AFTERMATH_SECONDS = 20
# An overload goes on after its last arrival, so that the controller can answer that one too.
LAST_ANSWER_SECONDS = 3


def run(scenario: Scenario, contender: Contender, crds: list[Object], patience: float) -> Figures:
    with running_cluster() as cluster:
        cluster.apply(crds)
        furnish(cluster, scenario)
        controller = contender(cluster, settings_for(scenario))
        if controller and scenario.has_real_jobs:
            controller.register_webhooks()
            cluster.start_controller_manager()
        return Run(cluster, scenario, controller, patience).measure()


def furnish(cluster: Cluster, scenario: Scenario) -> None:
    if scenario.has_topology:
        cluster.api.create(nodes.topology())
        with ThreadPoolExecutor(SUBMITTERS) as pool:
            list(pool.map(cluster.api.create, nodes.nodes_with(scenario.total_quota)))
    cluster.api.create(objects.flavor(scenario))
    for queue in scenario.queues():
        for new in objects.objects_of(queue, scenario):
            cluster.api.create(new)


class Run:
    def __init__(
        self, cluster: Cluster, scenario: Scenario, controller: Controller | None, patience: float
    ):
        self._cluster, self._scenario, self._controller = cluster, scenario, controller
        self._patience = patience
        jobs = scenario.jobs()
        self._workloads = len(jobs)
        self._player: Player = (
            JobPlayer(cluster.api, jobs)
            if scenario.has_real_jobs
            else WorkloadPlayer(cluster.api, jobs, admits=controller is None)
        )
        self._counts = self._player.journal.counts
        self._is_started = False

    def measure(self) -> Figures:
        scenario = self._scenario
        cold = scenario if isinstance(scenario, Steady) and scenario.is_cold_start else None
        with self._player as player:
            if cold:
                player.start_submitting()
                self._play_until("the backlog", lambda: player.writes >= self._workloads)
            before = Meters.read(self._cluster, player.writes)
            started = self._play_cold(cold) if cold else self._play_warm()
            costs = measures.controller_costs(self._controller) if self._controller else {}
        after = Meters.read(self._cluster, player.writes)
        figures = measures.outcome(scenario, player.journal, started)
        if not self._controller:
            del figures["overdrafts"]
        return figures | costs | measures.server_costs(before, after, self._workloads)

    def _play_cold(self, scenario: Steady) -> float:
        """Returns the time that the figures count from."""
        started, counts, fit = time.monotonic(), self._counts, scenario.jobs_that_fit()
        self._start_controller()
        self._play_until("full quota", lambda: counts[Step.ADMITTED] - counts[Step.EVICTED] >= fit)
        self._pause(AFTERMATH_SECONDS)
        return started

    def _play_warm(self) -> float:
        """Returns the time that the figures count from."""
        self._start_controller()
        self._pause(WARM_UP_SECONDS)
        started = time.monotonic()
        self._player.start_submitting()
        counts, jobs = self._counts, self._workloads
        if isinstance(self._scenario, Overload):
            self._play_until("the last arrival", lambda: counts[Step.SUBMITTED] == jobs)
            end = time.monotonic() + LAST_ANSWER_SECONDS
            self._play_until("the last answers", lambda: time.monotonic() > end)
        else:
            self._play_until("the last job", lambda: counts[Step.FINISHED] == jobs)
        return started

    def _start_controller(self) -> None:
        if self._controller:
            self._controller.start()
            self._is_started = True

    def _pause(self, seconds: float) -> None:
        time.sleep(seconds)
        self._check_running()

    def _play_until(self, what: str, is_so: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self._patience

        def is_over() -> bool:
            self._check_running()
            if time.monotonic() > deadline:
                steps = ", ".join(f"{self._counts[it]} {it.name.lower()}" for it in Step)
                raise TimeoutError(f"waited {self._patience:g} s for {what}: {steps}")
            return is_so()

        self._player.play_until(is_over)

    def _check_running(self) -> None:
        self._player.check_running()
        if self._controller and self._is_started:
            self._controller.check_running()
