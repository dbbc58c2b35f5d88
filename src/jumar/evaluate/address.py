"""An endpoint as a user names it."""

import os
from urllib.parse import urlsplit

from jumar.errors import fault
from jumar.serve.client import Endpoint

DEFAULT_KEY_VARIABLE = "JUMAR_API_KEY"  # not OPENAI_API_KEY, which would go to whichever host is named


def endpoint_at(url: str, model: str, key_variable: str | None, timeout: float) -> Endpoint:
    """No message repeats what was given, since a key may have been pasted into it."""
    try:
        address = urlsplit(url.strip())
        is_address = (
            address.scheme in ("http", "https") and address.port != 0 and (address.hostname or "").encode("idna")
        )
    except ValueError:
        is_address = False
    if not is_address:
        raise fault("--url", "This is not an address such as http://127.0.0.1:8000/v1.")
    if "@" in address.netloc or address.query or address.fragment:
        fix = f"Put the key into ${DEFAULT_KEY_VARIABLE}."
        raise fault("--url", "An address with a password or a `?` could put a secret into the results.", fix)
    key = os.environ.get(key_variable or DEFAULT_KEY_VARIABLE, "").strip()
    if key_variable and not key:
        raise fault("--key-variable", "No such variable is set.", "Give the variable's name, and not the key itself.")
    if not (key.isascii() and key.isprintable()):
        raise fault(f"${key_variable or DEFAULT_KEY_VARIABLE}", "A key is one line of ASCII, and this is not.")
    path = (address.path.rstrip("/") or "/v1").removesuffix("/chat/completions")
    return Endpoint(address._replace(path=path).geturl(), model, key, timeout=timeout)
