"""One host's part in a conversion: python -m jumar.runtime.shards ORDERS DESTINATION

It writes each shard in the folder ORDERS that no other host has claimed.
"""

import json
import sys
from pathlib import Path

import msgspec

from jumar.runtime.shards.order import FAULT, WRITTEN, Shard, TensorError
from jumar.runtime.shards.writer import Writer


def main(orders: Path, destination: Path) -> None:
    writer = Writer()
    for order in sorted(orders.glob("*.json")):
        try:
            order.with_suffix(".claim").mkdir()  # atomic on every shared file system, unlike locks
        except FileExistsError:
            continue
        shard = msgspec.json.decode(order.read_bytes(), type=Shard)
        try:
            writer.write(shard, destination)
        except TensorError as error:
            sys.exit(FAULT + json.dumps(error.args))
        print(WRITTEN + shard.name, flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
