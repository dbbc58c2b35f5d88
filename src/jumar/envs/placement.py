"""Choose healthy hosts for a job, with spares in the place of those that fail their checks."""

import time
from collections import Counter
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

_ROUNDS = 4  # and two more for each spare that the site lists
_SECONDS_TO_FREE_DEVICES = 30  # after the stage before has ended
_SECONDS_BETWEEN_TRIES = 5
_Pair = tuple[str, str]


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
            self._suspects = _put_last(self._suspects, sorted(hosts))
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
        problems, broken, conflicts, suspects = list[Problem](), set[str](), list[_Pair](), self._suspects
        for _ in range(_ROUNDS + 2 * max(0, len(self._unplaced.site.value.hosts) - self._nodes)):
            fresh = self._held is None
            chosen = set(hosts := self._hold())
            if broken & chosen or any(
                map(chosen.issuperset, conflicts)
            ):  # those come last, so there is no other choice
                break
            checkup = check_requirements(self.setup, hosts, self._devices, building=self._building)
            if not checkup.unfit:
                for message in Checkup([], problems).messages(blocking=True):
                    log.warning("A spare is used because of this. %s", message)
                return checkup
            self._release()
            if not fresh and checkup.unfit == chosen:  # the allocation has ended
                continue
            problems += checkup.problems
            broken |= checkup.broken
            conflicts += _conflicts(checkup, hosts)
            likeliest = _to_give_up([pair for pair in conflicts if broken.isdisjoint(pair)])
            self._suspects = _put_last(suspects, [*likeliest, *sorted(broken)])
        return Checkup([], list(dict.fromkeys(problems)))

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


def _put_last(hosts: list[str], last: list[str]) -> list[str]:
    return [host for host in hosts if host not in last] + last


def _conflicts(checkup: Checkup, hosts: list[str]) -> list[_Pair]:
    """Hosts that cannot work together, although either may be sound. Each was tried against the first."""
    head, *others = hosts
    at_odds = checkup.unfit - checkup.broken
    return [(head, host) for host in others if head in at_odds or host in at_odds]


def _to_give_up(conflicts: list[_Pair]) -> list[str]:
    """Few hosts that between them are in every conflict, the likeliest cause last. In a tie, the head goes."""
    hosts: list[str] = []
    while conflicts:
        [(host, _)] = Counter(host for pair in conflicts for host in pair).most_common(1)
        hosts.insert(0, host)
        conflicts = [pair for pair in conflicts if host not in pair]
    return hosts
