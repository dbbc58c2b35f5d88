"""A trainer's arguments as typed settings, one for each key, read by Hydra's own parser."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from jumar.config.inherit import bare
from jumar.config.schema import typed
from jumar.config.verl.arguments import parse_override, split_options
from jumar.importer.concealing import Secrets
from jumar.importer.launches import Launch, Trace
from jumar.importer.mappings import parse_mapping
from jumar.importer.notes import Note, left_out
from jumar.importer.shell.doubts import HOME, known, unmarked
from jumar.importer.shell.source import Place

HOME_IN_HYDRA = "${oc.env:HOME}"
_HOME_TO_PARSE = "/the-home-folder-of-whoever-runs-this"  # the real stand-in is outside Hydra's alphabet
_VERLS_OWN_CONFIG = re.compile(r"(\./)?config/?|(.*/)?verl/trainer/config/?")
_VERLS_OWN_NAME = re.compile(r"(_generated_)?ppo_(megatron_|veomni_|torchtitan_)?trainer")


@dataclass(frozen=True)
class Setting:
    where: Place
    sign: str = ""
    value: Any = None
    note: Note | None = None
    """Says why there is no value."""


class Settings:
    def __init__(self, trace: Trace, launch: Launch, secrets: Secrets) -> None:
        self._trace, self._secrets, self._doubts = trace, secrets, trace.shell.variables.doubts
        self.by_key: dict[str, Setting] = {}
        self.notes: list[Note] = []
        self.config_name: str | None = None
        options, overrides = split_options(launch.arguments)
        self._start_from(options.get("name"), options.get("path"), launch.where)
        for word in overrides:
            self._read(word, trace.shell.expander.origins.get(word, launch.where))

    def _start_from(self, written: str | None, folder: str | None, where: Place) -> None:
        """A config file of the user's own becomes overrides of verl's."""
        if written and (doubts := self._doubts.within(written)):
            self.notes.append(left_out(where, "`--config-name`", doubts))
            return
        self.config_name = name = unmarked(written or "").removesuffix(".yaml") or None
        is_verls = _VERLS_OWN_NAME.fullmatch(name or "ppo_trainer")
        if folder is None or (is_verls and _VERLS_OWN_CONFIG.fullmatch(unmarked(folder))):
            return
        path = f"{folder}/{name or 'ppo_trainer'}.yaml"
        values = typed(parse_mapping(self._trace.shell.files.text(path)) or {})
        values.pop("hydra", None)
        match values.pop("defaults", None):
            case [str(base)] | [str(base), "_self_"] if _VERLS_OWN_NAME.fullmatch(base):
                self.config_name = base
                for key, value in _flattened("", values) if values else ():
                    if self._secrets.within(text := f"{key}={value}") or Secrets([], [text]).within(text):
                        self.notes.append(Note(where, f"`{key}` holds a secret, and is left out."))
                    else:
                        self._set(key, Setting(where, "++", value))
                self.notes.append(
                    Note(where, f"The keys with `++` include those of `{self._doubts.shown(path)}`.", False)
                )
            case _:
                cause = "is not there, or is more than a list of changes to one of verl's own files"
                fix = "Add its settings to `train.overrides`, and name verl's file as `train.config_name`."
                self.notes.append(Note(where, f"The config file `{self._doubts.shown(path)}` {cause}. {fix}"))

    def _read(self, word: str, where: Place) -> None:
        written = word.partition("=")[0]
        key = bare(unmarked(written))
        is_named = known(written) is not None and re.fullmatch(r"\w[\w./@\[\]-]{0,300}", key) and written != word
        is_secret = self._secrets.within(word)
        what = (
            f"`{key}`"
            if is_named
            else "An argument"
            if is_secret
            else f"The argument `{self._doubts.shown(word)[:80]}`"
        )
        if is_secret:
            fix = "Give it in the site's `variables`, and write `${oc.env:NAME}` here."
            note = Note(where, f"{what} holds a secret, and is left out. {fix}")
        elif doubts := self._doubts.within(word):
            note = left_out(where, what, doubts) if is_named else left_out(doubts[0].where, "An argument", doubts)
        elif isinstance(parsed := self._parse(word), str):
            note = Note(where, f"{what} is left out: {parsed}.")
        else:
            sign = written.removesuffix(bare(written))
            for inner, value in _flattened(key, parsed[0] if sign != "~" else None):
                self._set(inner, Setting(where, sign if inner == key else "++", value))
            return
        if is_named:
            self.by_key.pop(key, None)
            self.by_key[key] = Setting(where, note=note)
        else:
            self.notes.append(note)

    def _parse(self, word: str) -> tuple[Any] | str:
        """The value, or why there is none."""
        if word.startswith("-"):
            return "a recipe has no place for Hydra's own options"
        if not word.strip():
            return "it is blank, as after a `\\` with a space behind it, and Hydra refuses it"
        if "\ufffd" in word:
            return "it is not UTF-8"
        if not re.match(r"[+~]*\w", word):
            return "it names no key"
        if isinstance(override := parse_override(word.replace(HOME, _HOME_TO_PARSE)), str):
            return override
        try:
            return (_checked(override.value),)
        except ValueError as error:
            return str(error)

    def _set(self, key: str, setting: Setting) -> None:
        """The last value counts, with the sign that lets it stand alone."""
        earlier = self.by_key.pop(key, None)
        if not isinstance(setting.value, dict):
            self.by_key = {other: each for other, each in self.by_key.items() if not other.startswith(f"{key}.")}
        if earlier and setting.sign == "~" and earlier.sign == "+":
            return
        if earlier and setting.sign != "~" and earlier.sign != setting.sign:
            setting = replace(setting, sign=earlier.sign if earlier.sign != "~" and not setting.sign else "++")
        self.by_key[key] = setting


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A recipe spells a mapping with dots."""
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _flattened(f"{key}.{name}".removeprefix("."), item)
    else:
        yield key, value


def _checked(value: Any, in_list: bool = False) -> Any:
    if isinstance(value, list):
        return [_checked(item, in_list=True) for item in value]
    if isinstance(value, dict):
        if not all(isinstance(name, str) and (in_list or re.fullmatch(r"[\w/-]+", name)) for name in value):
            raise ValueError("a recipe cannot hold a mapping whose keys are numbers or have dots or spaces")
        return {name: _checked(item, in_list) for name, item in value.items()}
    if value != value:
        raise ValueError("a recipe cannot hold `nan`")
    return value.replace(_HOME_TO_PARSE, HOME_IN_HYDRA) if isinstance(value, str) else value
