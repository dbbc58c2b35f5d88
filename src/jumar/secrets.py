"""Keep passwords and tokens out of whatever is written or shown."""

import re

_USER_INFO = re.compile(r"(?<=://)[^/\s]{1,2000}@")
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|API_?KEY|ACCESS_KEY|CREDENTIALS?)($|_(ID|KEY)$)", re.I)
# Those of Hugging Face, Weights & Biases, GitHub, ModelScope and OpenAI's API, and any in an HTTP header.
KNOWN_TOKEN = (
    r"(?<![\w/-])(?:hf_[A-Za-z0-9]{30,}|wandb_v1_\w{30,}|gh[pos]_\w{30,}|ms-[0-9a-f-]{36}|sk-[\w-]{20,})"
    r"|(?<=Bearer )[\w.~+/=-]+"
)


def holds_secret(text: str) -> bool:
    return bool(_USER_INFO.search(text) or re.search(KNOWN_TOKEN, text))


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


def is_credential(name: str, value: str) -> bool:
    """`MAX_TOKEN=4096`, `EOS_TOKEN=<|im_end|>` and `prompt_key=question` only sound like secrets."""
    if re.fullmatch(r"[-\d.\[]*|true|false|null|none|\$\{.*", value, re.I):
        return False
    if "token" in name.lower():
        return is_secret(name) and bool(re.fullmatch(r"(?=.*\d)[\w./+=-]{8,}", value))
    return is_secret(name) or (may_be_secret(name) and bool(re.fullmatch(r"(?=.*\d)\S{16,}", value)))


def redact_variables(variables: dict[str, str]) -> dict[str, str]:
    return {name: "***" if may_be_secret(name) else redact(value) for name, value in variables.items()}


def without_secrets(variables: dict[str, str]) -> dict[str, str]:
    """What a fingerprint may cover: a new token is no reason to redo work."""
    return {name: redact(value) for name, value in variables.items() if not is_secret(name)}
