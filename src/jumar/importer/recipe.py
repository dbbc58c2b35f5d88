"""Put a launch's settings where a recipe has them."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jumar.config.inherit import bare
from jumar.config.project import Loaded, Project
from jumar.config.stack import Stack
from jumar.config.verl.settings import KEEP, OWNED, SAVE_EVERY
from jumar.importer.concealing import Secrets
from jumar.importer.launches import Launch
from jumar.importer.notes import Note, left_out
from jumar.importer.settings import HOME_IN_HYDRA, Setting, Settings
from jumar.importer.shell.doubts import HOME, Doubts, known, unmarked
from jumar.importer.stacks import DEVICE, MODEL_PATH, PYTHON
from jumar.importer.writing import Writer
from jumar.secrets import may_be_secret

_REWARD = re.compile(r"(?:reward\.)?custom_reward_function\.(.+)")
_REPOSITORY = re.compile(r"(?!(models?|ckpts?|checkpoints?|weights|data|outputs?)/)\w[\w.-]*/\w[\w.-]*")
# With verl's defaults, which are not Jumar's.
_LAYOUT = {"nodes": ("trainer.nnodes", 1), "devices_per_node": ("trainer.n_gpus_per_node", 8)}
_DATASETS = {"gsm8k": "gsm8k", "dapo-math": "dapo_math"}
_NOT_THE_RECIPES = {
    r"\w*SOCKET_IFNAME|HCCL_IF_IP|MASTER_(ADDR|PORT)|RAY_(ADDRESS|AUTH_MODE)|VLLM_HOST_IP": "the site has the network",
    r"PATH|PYTHON(PATH|HOME)|LD_LIBRARY_PATH|VIRTUAL_ENV|CONDA_\w+|HOME|PWD": "the stack brings its own software",
    r"TENSORBOARD_DIR|VERL_FILE_LOGGER_(PATH|ROOT)": "logs go below the site's `results`",
    r"(?i:(https?|no|all)_proxy)|HF_ENDPOINT": "it belongs in the site's `variables` or `mirrors`",
}


@dataclass
class Sections:
    """Each section takes its keys out of `settings`; those that remain are the overrides."""

    out: Writer
    settings: Settings
    launch: Launch
    project: Project
    stack: Loaded[Stack]

    def model(self) -> None:
        self.out.section("model")
        setting = self._take(MODEL_PATH, required=True)
        if not setting:
            self.out.blank("path")
        elif _REPOSITORY.fullmatch(name := str(setting.value)) and not Path(self.launch.folder, name).is_dir():
            self.out.entry("hub", name)
        else:
            self._paths("path", setting, "`hub: OWNER/NAME` downloads a model.", single=True)
        trusting = [self._take(f"{section}.trust_remote_code") for section in ("actor_rollout_ref.model", "data")]
        if any(each and each.value is True for each in trusting):
            self.out.entry("trust_remote_code", True)
        for key, other in self.settings.by_key.items():
            if setting and other.value == setting.value and key.endswith("path"):  # so that it, too, finds the store's
                self.settings.by_key[key] = Setting(other.where, other.sign, f"${{{MODEL_PATH}}}")

    def data(self) -> None:
        self.out.section("data")
        if not (train := self._take("data.train_files", required=True)):
            self.out.blank("file")
        else:
            dataset = next((name for sign, name in _DATASETS.items() if sign in str(train.value).lower()), None)
            self._paths("file", train, f"`dataset: {dataset}` downloads that dataset." if dataset else "")
        if (test := self._take("data.val_files")) and train and _listed(test.value) == _listed(train.value):
            self.out.note(Note(test.where, "The script validates on its training files; Jumar holds rows out.", False))
        elif test:
            self._paths("test_file", test, "Without `test_file`, Jumar holds rows out.")

    def reward(self) -> None:
        keys = {found[1]: key for key in self.settings.by_key if (found := _REWARD.fullmatch(key))}
        file = self.settings.by_key.get(keys.get("path", ""))
        if not file or not (file.note or file.value):
            for key in keys.values():
                self._drop(key, "it has no effect without a reward file.")
            return
        self.out.section("reward")
        if file := self._take(keys["path"]):
            self._paths("file", file, "", single=True)
        else:
            self.out.blank("file")
        if function := self._take(keys.get("name", "")):
            self.out.entry("function", str(function.value))
        kwargs: dict[str, Any] = {}
        for name, key in keys.items():
            if name.startswith("reward_kwargs.") and (setting := self._take(key, nullable=True)):
                *outer, last = name.split(".")[1:]
                inner = kwargs
                for part in outer:
                    inner[part] = inner[part] if isinstance(inner.get(part), dict) else {}
                    inner = inner[part]
                inner[last] = setting.value
        if kwargs:
            self.out.entry("kwargs", kwargs)

    def train(self) -> None:
        self.out.section("train")
        for name, (key, default) in _LAYOUT.items():
            if key not in self.settings.by_key:
                self.out.comment("verl's default; the script does not say.")
                self.out.entry(name, default)
            elif (setting := self._take(key)) and type(setting.value) is int and setting.value > 0:
                self.out.entry(name, setting.value)
            else:
                if setting:
                    self.out.note(Note(setting.where, f"`{key}` is `{setting.value}`, not a count. Fill it in."))
                self.out.blank(name)
        if self.settings.config_name not in (None, "ppo_trainer"):
            self.out.entry("config_name", self.settings.config_name)

    def variables(self, doubts: Doubts, secrets: Secrets) -> None:
        self.out.section("variables", 1)
        start, written = len(self.out.lines) - 1, False
        for name, (value, where) in self.launch.variables.items():
            why = next((why for pattern, why in _NOT_THE_RECIPES.items() if re.fullmatch(pattern, name)), "")
            if secrets.within(value) or (may_be_secret(name) and not unmarked(value).isdigit()):
                why = "it holds a secret. Put it in the site's `variables`, in a file that is not shared"
            elif name in self.stack.value.variables:
                why = "the stack sets it"
            if why or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                self.out.note(Note(where, f"{name} is left out: {why or 'it is no name for a variable'}.", False))
            elif found := doubts.within(value):
                self.out.note(left_out(where, name, found))
            elif HOME in value:
                self.out.note(Note(where, f"{name} is left out: it needs $HOME. Import again with `-e HOME=FOLDER`."))
            else:
                self.out.entry(name, unmarked(value))
                written = True
        self._close(start, written)

    def overrides(self, remarks: dict[str, Note]) -> None:
        self.out.section("overrides", 1)
        start, written = len(self.out.lines) - 1, False
        needed = {bare(key): value for key, value in self.stack.value.overrides.items()}
        for key, setting in list(self.settings.by_key.items()):
            is_count = type(setting.value) is int and setting.value > 0
            if fix := next((fix for owned, fix in OWNED.items() if f"{key}.".startswith(f"{owned}.")), None):
                resumes = key == "trainer.resume_from_path" and bool(setting.value or setting.note)
                self._drop(key, f"Jumar sets it. {fix}", needs_attention=resumes)
            elif setting.note:
                self.out.note(setting.note)
            elif key.endswith(PYTHON):
                self._drop(key, "Ray's workers use the stack's Python.")
            elif key == SAVE_EVERY and not is_count:
                self._drop(key, "resuming and export need checkpoints. A large number saves only the last step.")
            elif key == KEEP and not is_count:
                self._drop(key, "it is no number of checkpoints.")
            elif key == DEVICE and needed.get(key, setting.value) != setting.value:
                self._drop(key, f"the stack runs on `{needed[key]}`.")
            else:
                if needed.get(key, setting.value) != setting.value:
                    message = f"The stack needs `{key}` to be `{needed[key]}`. Remove this line to take that value."
                    self.out.note(Note(setting.where, message))
                if key.endswith("path") and re.fullmatch(r"[^/$:]+/[^:]*", str(setting.value)):
                    why = "Jumar downloads only the recipe's model, and verl does not start in the script's folder"
                    self.out.note(Note(setting.where, f"`{key}` needs an absolute path: {why}."))
                if key in remarks:
                    self.out.note(remarks[key])
                self.out.entry(setting.sign + key, setting.value)
                written = True
        self._close(start, written)

    def _close(self, header: int, written: bool) -> None:
        if not written and header == len(self.out.lines) - 1:
            del self.out.lines[header - 1 :]
        elif not written:
            self.out.lines[header] += " {}"

    def _take(self, key: str, required: bool = False, nullable: bool = False) -> Setting | None:
        setting = self.settings.by_key.pop(key, None)
        if setting and setting.note:
            self.out.note(setting.note)
        elif setting and "${" in str(setting.value).replace(HOME_IN_HYDRA, "", -(not nullable)):
            self.out.note(Note(setting.where, f"`{key}` is left out: only Hydra can fill in `{setting.value}`."))
        elif setting and (nullable or setting.value not in (None, "", [])):
            return setting
        elif required or (setting and key.startswith("trainer.")):
            self.out.note(Note(self.launch.where, f"The script gives no `{key}`. Fill it in."))
        return None

    def _drop(self, key: str, why: str, needs_attention: bool = False) -> None:
        setting = self.settings.by_key.pop(key)
        shown = key if setting.note else f"{key}={setting.value}".replace(HOME_IN_HYDRA, "~")
        self.out.note(Note(setting.where, f"`{shown}` is left out: {why}", needs_attention))

    def _paths(self, key: str, setting: Setting, hint: str, single: bool = False) -> None:
        paths = [self._path(str(item)) for item in ([setting.value] if single else _listed(setting.value))]
        if absent := [path for path in paths if not self._exists(path)]:
            self.out.note(Note(setting.where, f"`{absent[0]}` is not on this machine. {hint}".strip()))
        self.out.entry(key, paths if len(paths) > 1 else paths[0])

    def _path(self, written: str) -> str:
        """A script's relative paths start where it stands at the time, and a recipe's at the project."""
        written = re.sub(f"^{re.escape(HOME_IN_HYDRA)}", "~", written)
        folder = known(self.launch.folder)
        if written.startswith(("~", "/")) or "://" in written or not folder or folder == str(self.project.root):
            return written
        return posixpath.normpath(posixpath.join(folder, written)).replace(HOME, "~")

    def _exists(self, path: str) -> bool:
        try:
            return self.project.path(path).exists()
        except (OSError, RuntimeError):
            return False


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
