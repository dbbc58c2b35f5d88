"""Share a conversion's shards among a site's hosts.

Each host runs one worker, which claims shards through the shared folder. Unlike Ray tasks this opens no port and
needs no head: a shard's order and its result are files anyway, and a lost host costs only the shard it was writing.
"""

import json
import shutil
import uuid
from functools import partial
from pathlib import Path

import msgspec

from jumar.cluster import process
from jumar.cluster.facts import first_hosts
from jumar.envs.images import ready_environment
from jumar.errors import JumarError, fault
from jumar.progress import Bar, log
from jumar.quant.convert import Elsewhere
from jumar.quant.step import host_count, lacking_on_hosts, worker_command
from jumar.runtime.shards.order import FAULT, WRITTEN, Receipt, Shard, read_receipt
from jumar.store.job import Job
from jumar.store.manifest import read_manifest

_SHARED = "All hosts must see `results` under the same path."


def on_the_hosts(job: Job) -> Elsewhere | None:
    """None if the conversion is to run in this process."""
    if "env" in job.step.inputs and read_manifest(job.input("env")):
        return partial(_share_out, job)
    if host_count(job.setup) > 1 and (lacking := lacking_on_hosts(job.setup)):
        log.info("Converting on this machine alone: the stack `%s` lacks %s.", job.setup.stack.name, ", ".join(lacking))
    return None


def _share_out(job: Job, shards: list[Shard], folder: Path, bar: Bar) -> list[Receipt]:
    hosts = first_hosts(job.setup.site.value, host_count(job.setup))[: len(shards)]
    ready_environment(job, hosts)
    waiting = {shard.name: shard for shard in shards}
    while waiting:
        failed = _take_turn(job, hosts, waiting, bar)
        if waiting and (not failed or len(failed) == len(hosts)):
            raise next(iter(failed.values()), fault(folder, f"No host wrote {min(waiting)}.", _SHARED))
        for error in failed.values():
            log.warning("%s\nThe other hosts take over its shards.", error)
        hosts = [host for host in hosts if host not in failed]
    receipts = [read_receipt(folder, shard.name) for shard in shards]
    if None in receipts:
        raise fault(folder, "The hosts wrote shards that cannot be seen from here.", _SHARED)
    return list(filter(None, receipts))


def _take_turn(job: Job, hosts: list[str], waiting: dict[str, Shard], bar: Bar) -> dict[str, JumarError]:
    """Takes the written shards out of `waiting`, and returns what became of each host that failed."""
    (orders := job.work / f"orders-{uuid.uuid4().hex[:8]}").mkdir()  # a new name, which no host has cached
    for name, shard in waiting.items():
        (orders / f"{name}.json").write_bytes(msgspec.json.encode(shard))
    faults = []

    def note(line: str) -> None:
        if line.startswith(WRITTEN) and (shard := waiting.pop(line.removeprefix(WRITTEN), None)):
            bar.advance(shard.size)
        elif line.startswith(FAULT):
            faults.append(fault(*json.loads(line.removeprefix(FAULT))))

    commands = [worker_command(job.setup, job.step, host, orders) for host in hosts]
    with process.started(job, "convert", commands, note) as workers:
        for worker in workers:
            while worker.wait(0.1) is None and not faults:
                pass
        if faults:
            raise faults[0]
        failed = {worker.host: worker.failure("Converting") for worker in workers if worker.wait()}
    shutil.rmtree(orders, ignore_errors=True)
    return failed
