"""Where a server that stays up listens, and the key that it asks for."""

import os
import re
from dataclasses import dataclass, replace
from ipaddress import IPv4Address
from pathlib import Path

from jumar.cluster.facts import LOOPBACK, Network, Questions, gather_facts
from jumar.config.site import Site
from jumar.errors import fault
from jumar.serve.server import EVERY_ADDRESS, new_key
from jumar.store.files import replacing

_USUAL_PORT = 8000
_KEY = re.compile(r"[!-~]{8,512}")


@dataclass(frozen=True)
class Access:
    """What the user asked for."""

    host: str | None = None
    port: int | None = None
    key_file: Path | None = None
    no_key: bool = False

    def address(self, site: Site) -> str | None:
        """None stands for the first host's own."""
        try:
            address = self.host and IPv4Address(LOOPBACK if self.host == "localhost" else self.host)
        except ValueError:
            fix = f"Give one of the first host's, or {EVERY_ADDRESS} for all of them."
            raise fault(f"--host {self.host}", "This is not an IPv4 address.", fix) from None
        if address and address.is_loopback and site.kind != "local":
            cause = "This machine could not reach a server on another host's loopback."
            raise fault(
                f"--host {self.host}", cause, "Leave the option out: the server then listens on the cluster's network."
            )
        return str(address) if address else None

    def on(self, site: Site, network: Network) -> Network:
        """The network with the server's port first, once the first host is known to have the address and the port."""
        head, port, address = next(iter(network.addresses)), self.port or _USUAL_PORT, self.address(site)
        facts, mute = gather_facts(site, [head], Questions(ports=[port]))
        if mute:
            raise fault(head, mute[head])
        own = list(facts[0].addresses.values())
        if address and address not in (*own, EVERY_ADDRESS) and not IPv4Address(address).is_loopback:
            raise fault(f"--host {address}", f"{head} has no such address.", f"It has {', '.join(own)}.")
        if facts[0].taken_ports and self.port:
            raise fault(f"--port {port}", f"This port is taken on {head}.", "Name another, or leave the option out.")
        if facts[0].taken_ports:
            return network
        return replace(network, ports=[str(port), *(free for free in network.ports if free != str(port))])

    def key_file_for(self, address: str, folder: Path) -> Path | None:
        if self.key_file:
            return self.key_file.expanduser().absolute()
        return None if self.no_key or IPv4Address(address).is_loopback else folder / "key"


def key_in(path: Path) -> str:
    """Generated on first use and then kept, so that clients outlast a restart."""
    if not path.exists():
        with replacing(path) as draft, open(draft, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(new_key(), file=file)
    if not _KEY.fullmatch(key := path.read_text(encoding="utf-8-sig", errors="replace").strip()):
        cause = "This file must hold only the key: 8 to 512 ASCII characters, with no space."
        raise fault(path, cause, "Name a file that does not exist yet to have a key generated.")
    return key
