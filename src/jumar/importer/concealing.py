"""Tell which of a script's values hold a secret, wherever it was copied to."""

import re
from collections.abc import Iterable
from itertools import pairwise

from jumar.importer.shell.doubts import SECRET
from jumar.secrets import KNOWN_TOKEN, is_credential, redact

_NAMED = re.compile(r"""(?<![\w-])([\w-]{1,100})(?=[\\"']{0,4} ?[=:] ?[\\"']{0,4}([^\s\\"',&\]}]{1,2000}))""")
_SHORTEST = 8  # `WANDB_API_KEY=local` is no reason to hide every `local`


class Secrets:
    def __init__(self, values: Iterable[str], texts: list[str]) -> None:
        """`values` are those of variables named like a secret; `texts` may have `api_key=...` inside."""
        texts = [*texts, *("=".join(pair) for pair in pairwise(texts) if re.fullmatch(r"--[\w-]+", pair[0]))]
        self._pairs = {
            pair for text in texts for pair in _NAMED.findall(text) if is_credential(pair[0].replace("-", "_"), pair[1])
        }
        self._values = {*values, *(value for _, value in self._pairs)}
        long = sorted((value for value in self._values if len(value) >= _SHORTEST), key=len, reverse=True)
        named = [rf"(?<![\w-]{name}=)(?<={name}=)[^\s,}}]+" for name in {name for name, _ in self._pairs}]
        self._pattern = re.compile("|".join([*named, *map(re.escape, long), KNOWN_TOKEN]))

    def within(self, text: str) -> bool:
        return SECRET in text or self.hidden(text) != text or not self._pairs.isdisjoint(_NAMED.findall(text))

    def hidden(self, text: str) -> str:
        return redact(self._pattern.sub("***", text))
