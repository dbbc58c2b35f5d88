"""Choosing hosts. Their answers are made up here; `test_hosts.py` asks real ones."""

from contextlib import nullcontext
from itertools import product

import pytest

from jumar.cluster import health
from jumar.cluster.facts import HostFacts
from jumar.config.project import Project
from jumar.config.setup import load_setup
from jumar.envs.placement import Placement
from jumar.envs.plan import architecture
from jumar.errors import JumarError


@pytest.fixture
def place(workspace, monkeypatch):
    """Each host is `ok`, `dead`, `walled` against calls from others, or `cut` off from them both ways."""
    workspace.site("cluster", kind="ssh")
    project = Project(workspace.root)
    setup = load_setup(project, "smoke", project.site("cluster"))

    def run(states, nodes):
        names = [f"{state}{number}" for number, state in enumerate(states)]

        def gather(site, hosts, *_):
            def facts(host):
                is_cut = not hosts[0].startswith("dead") and (not hosts[0].startswith("ok") or host.startswith("cut"))
                known = host, architecture(setup), {site.interface: "192.0.2.1"}, [1, 2], None, None, [], {}
                return HostFacts(*known, [], [], [], [], "timed out" if is_cut else None, [])

            mute = {host: "no route" for host in hosts if host.startswith("dead")}
            return [facts(host) for host in hosts if host not in mute], mute

        monkeypatch.setattr(health, "gather_facts", gather)
        monkeypatch.setattr(health, "listening", lambda *_: nullcontext())
        setup.site.value.hosts[:] = names
        with Placement(setup, nodes, 0) as placement:
            return list(placement.place().addresses)

    return run


@pytest.mark.parametrize("nodes", [2, 3])
def test_hosts_that_pass_are_found_wherever_they_are_listed(place, nodes):
    for states in product(["ok", "dead", "walled", "cut"], repeat=nodes + 2):
        if states.count("ok") >= nodes:
            head, *others = place(states, nodes)
            assert head.startswith("ok") and not any(host.startswith(("dead", "cut")) for host in others), states


def test_a_firewalled_head_gives_way_to_the_spare(place):
    assert sorted(place(["walled", "ok", "ok"], 2)) == ["ok1", "ok2"]


def test_every_spare_is_tried(place):
    assert place(["dead"] * 9 + ["ok"], 1) == ["ok9"]


def test_without_enough_hosts_each_fault_is_named(place):
    with pytest.raises(JumarError, match=r"(?s)On dead0: no command.*ok1 cannot be reached"):
        place(["dead", "ok", "cut"], 2)
