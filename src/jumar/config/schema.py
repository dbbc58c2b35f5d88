"""What the three kinds of file share: strict sections, and validation errors that point at a line."""

import re
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError
from pydantic_core import ErrorDetails

from jumar.config.document import Document, Unquoted
from jumar.errors import JumarError, fault, raise_all, suggest

_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30}(_[0-9]{3}){0,10})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)


def typed(value: Any) -> Any:
    """Give a free-form value its type. `1e-6` is a number; `007` and `no` are text."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if value.lower() in {"true", "false"}:
        return value.lower() == "true"
    if _INTEGER.fullmatch(value):
        return int(value)
    return float(value) if _FLOAT.fullmatch(value) else str(value)


def _check_variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("A variable's name has only letters, digits and `_`")
    return name


FreeValue = Annotated[Any, BeforeValidator(typed)]
Variables = dict[Annotated[str, AfterValidator(_check_variable_name)], str]
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=100)]

S = TypeVar("S", bound=Section)


def validate(kind: type[S], document: Document) -> S:
    try:
        return kind.model_validate(document.values)
    except ValidationError as error:
        problems = error.errors(include_url=False)
        fixes = {(*p["loc"][:-1], _fix(kind, p)) for p in problems if p["type"] == "extra_forbidden"}
        # A misspelt required key is one mistake, not an unknown key and a missing one.
        raise_all(
            _explain(kind, document, p)
            for p in problems
            if p["type"] != "missing" or (*p["loc"][:-1], f"Did you mean `{p['loc'][-1]}`?") not in fixes
        )
        raise


def _explain(kind: type[Section], document: Document, problem: ErrorDetails) -> JumarError:
    where = document.where(*(key for key in problem["loc"] if key != "[key]"))
    match problem["type"]:
        case "extra_forbidden":
            cause = "Unknown key."
        case "missing":
            cause = "This key is required."
        case "value_error":
            cause = f"{problem['ctx']['error']}."
        case "model_type" | "dict_type":
            cause = f"Expected `key: value` lines here, not {_shown(problem['input'])}."
        case _:
            cause = f"{problem['msg'].split(', unable to')[0]}, not {_shown(problem['input'])}."
    return fault(where, cause, _fix(kind, problem))


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    return "nothing" if value is None else f"`{str(value)[:80]}`"


def _fix(kind: type[Section], problem: ErrorDetails) -> str:
    if problem["type"] == "literal_error":
        return suggest(str(problem["input"]), re.findall(r"'([^']+)'", problem["ctx"]["expected"]))
    if problem["type"] != "extra_forbidden":
        return ""
    for key in problem["loc"][:-1]:
        if key in kind.model_fields:
            kind = _section_in(kind.model_fields[str(key)].annotation) or kind
    return suggest(str(problem["loc"][-1]), kind.model_fields)


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
