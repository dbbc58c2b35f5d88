"""A setting reaches argument lists, manifests and reports, so a key must not be one."""

from collections.abc import Iterator
from typing import Any

from jumar.config.document import Document, Keys
from jumar.errors import JumarError, fault
from jumar.secrets import holds_secret, is_credential

_SETTINGS = {"overrides", "settings", "kwargs", "arguments", "request"}
_FIX = (
    "Put it in the site's `variables`, under a name that ends in _API_KEY, _TOKEN or _PASSWORD. "
    "Python reads it from `os.environ`, and an override as `${oc.env:NAME}`."
)


def credential_faults(document: Document) -> Iterator[JumarError]:
    for keys, text in _texts(document.values, ()):
        if _SETTINGS.intersection(keys):
            name = next(key for key in reversed(keys) if isinstance(key, str)).rpartition(".")[2]
            if is_credential(name.lstrip("+").replace("-", "_"), text) or holds_secret(text):
                yield fault(
                    document.where(*keys), "This looks like a secret, and would be stored with the results.", _FIX
                )


def _texts(value: Any, keys: Keys) -> Iterator[tuple[Keys, str]]:
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, (*keys, key))
