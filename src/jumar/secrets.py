"""Keep passwords and tokens out of whatever is written or shown."""

import re

_USER_INFO = re.compile(r"(?<=://)[^/\s]{1,2000}@")
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|API_?KEY|ACCESS_KEY|CREDENTIALS?)($|_(ID|KEY)$)", re.I)


def redact(text: str) -> str:
    return _USER_INFO.sub("***@", text)


def without_password(address: str) -> str:
    """ssh needs its user name; in a web address even the name may be a token."""
    return address if address.startswith("ssh:") else _USER_INFO.sub("", address)


def is_secret(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def may_be_secret(variable: str) -> bool:
    """Also the likes of `WANDB_KEY` and `OBS_SK`. They are hidden, but `PROMPT_KEY` must count in a fingerprint."""
    return is_secret(variable) or variable.upper().endswith(("_KEY", "_PASS", "_AK", "_SK", "_WEBHOOK", "_AUTH"))


def redact_variables(variables: dict[str, str]) -> dict[str, str]:
    return {name: "***" if may_be_secret(name) else redact(value) for name, value in variables.items()}


def without_secrets(variables: dict[str, str]) -> dict[str, str]:
    """What a fingerprint may cover: a new token is no reason to redo work."""
    return {name: redact(value) for name, value in variables.items() if not is_secret(name)}
