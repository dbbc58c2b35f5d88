"""Count a prompt's tokens as transformers would, with the model's chat template and tokenizer and without torch."""

import json
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from jumar.store.files import read_json

_BATCH = 4096


class NoTokenizer(Exception):
    """The folder's tokenizer cannot be used here."""


def prompt_lengths(
    prompts: list[Any], model: Path | None, options: dict[str, Any], template: str | None, limit: int
) -> list[int]:
    """Exact for every prompt that may exceed `limit`; for the others, some number up to it."""
    if not model or not (model / "tokenizer.json").is_file():
        raise NoTokenizer("the model's folder has no tokenizer.json")
    if not all(isinstance(prompt, list) for prompt in prompts):
        raise NoTokenizer("not every prompt is a list of messages, which verl expects")
    return _lengths(json.dumps([prompts, options, template], default=str), model, limit)


@lru_cache(maxsize=4)  # the runs of a sweep mostly ask the same
def _lengths(question: str, model: Path, limit: int) -> list[int]:
    prompts, options, template = json.loads(question)
    try:
        texts = _render(prompts, model, options, template)
        sizes = [len(text.encode()) for text in texts]
    except NoTokenizer:
        raise
    except Exception as problem:  # a template is a program, and may raise anything
        raise NoTokenizer(f"the chat template does not take the prompts ({problem})") from None
    # A token has at least one byte, so most prompts need no tokenizer. The margin is for a space put in front.
    doubtful = list({text: None for text, size in zip(texts, sizes, strict=True) if size + 16 > limit})
    counts = dict(zip(doubtful, _count(doubtful, model / "tokenizer.json"), strict=True)) if doubtful else {}
    return [counts.get(text, 0) for text in texts]


def _count(texts: list[str], file: Path) -> Iterator[int]:
    try:
        tokenizer = Tokenizer.from_file(file)
        tokenizer.truncation = tokenizer.padding = None
        compiled = tokenizer.compile()
    except ValueError as problem:
        raise NoTokenizer(f"tokenizer.json cannot be read ({problem})") from None
    for start in range(0, len(texts), _BATCH):
        yield from map(len, compiled.encode_batch(texts[start : start + _BATCH], add_special_tokens=False))


def _render(prompts: list[Any], model: Path, options: dict[str, Any], template: str | None) -> list[str]:
    config = read_json(model / "tokenizer_config.json") or {}
    if not template and (own := model / "chat_template.jinja").is_file():
        template = own.read_text(encoding="utf-8")
    if isinstance(source := template or config.get("chat_template"), list):
        source = next((each["template"] for each in source if each["name"] == "default"), None)
    if not source:
        raise NoTokenizer("the model has no chat template")
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, ensure_ascii=False, **rest: json.dumps(
        value, ensure_ascii=ensure_ascii, **rest
    )
    environment.globals |= {"raise_exception": _refuse, "strftime_now": datetime.now().strftime}
    named = (read_json(model / "special_tokens_map.json") or {}) | config
    tokens = {
        name: value["content"] if isinstance(value, dict) else value
        for name, value in named.items()
        if name.endswith("_token") and value
    }
    render = environment.from_string(source).render
    return [render(tokens | options, messages=messages, add_generation_prompt=True) for messages in prompts]


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
