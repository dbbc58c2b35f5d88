"""Choose healthy hosts for a job, with spares in the place of those that fail their checks."""

import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from jumar.cluster.facts import Network, first_hosts, network_of
from jumar.cluster.health import Checkup, Problem
from jumar.cluster.holding import holding
from jumar.config.setup import Setup
from jumar.envs.requirements import check_requirements
from jumar.errors import JumarError
from jumar.progress import log

_MOST_ROUNDS = 4
_SECONDS_TO_FREE_DEVICES = 30  # after the stage before has ended
_SECONDS_BETWEEN_TRIES = 5


class Placement:
    """Keeps its hosts from one attempt to the next: giving them back could mean hours in a queue."""

    def __init__(self, setup: Setup, nodes: int, devices: int, building: bool = False) -> None:
        self.setup = self._unplaced = setup
        self._nodes, self._devices, self._building = nodes, devices, building
        self._suspects: list[str] = []
        self._held: ExitStack | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._release()

    def distrust(self, hosts: set[str]) -> None:
        """They are taken again only when there are not enough others."""
        if hosts:
            self._suspects = [host for host in self._suspects if host not in hosts] + sorted(hosts)
            self._release()

    def place(self, wait_seconds: float = 0) -> Network:
        if self._devices and self.setup.stack.value.accelerator == "npu":
            wait_seconds = max(wait_seconds, _SECONDS_TO_FREE_DEVICES)
        deadline, said = time.monotonic() + wait_seconds, None
        while True:
            try:
                checkup = self._best()
                facts = checkup.require_fit()
            except JumarError as error:
                if time.monotonic() >= deadline:
                    raise
                if said != str(error):
                    log.warning("Waiting up to %.0f s for healthy hosts:\n%s", deadline - time.monotonic(), error)
                said = str(error)
                time.sleep(_SECONDS_BETWEEN_TRIES)
            else:
                checkup.warn()
                return network_of(self.setup.site.value, facts)

    def _best(self) -> Checkup:
        """If no choice of hosts passes, the problems of every host that was tried."""
        problems, tried = list[Problem](), set[str]()
        for _ in range(_MOST_ROUNDS):
            fresh = self._held is None
            hosts = self._hold()
            if tried & set(hosts):
                break
            checkup = check_requirements(self.setup, hosts, self._devices, building=self._building)
            if not checkup.unfit:
                for message in Checkup([], problems).messages(blocking=True):
                    log.warning("A spare takes the place of this host. %s", message)
                return checkup
            if not fresh and checkup.unfit == set(hosts):  # the allocation has ended
                self._release()
                continue
            problems += checkup.problems
            tried |= checkup.unfit
            self.distrust(checkup.unfit)
        return Checkup([], problems)

    def _hold(self) -> list[str]:
        if self._held is None:
            setup, held = self._unplaced, ExitStack()
            site = held.enter_context(holding(setup.site, setup.results, self._nodes, self._devices, self._suspects))
            self.setup, self._held = replace(setup, site=site), held
        return first_hosts(self.setup.site.value, self._nodes)

    def _release(self) -> None:
        if self._held:
            self._held.close()
        self._held = None
