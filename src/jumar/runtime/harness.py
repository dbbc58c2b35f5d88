"""Run lm-evaluation-harness on a model that only looks answers up: `python -m jumar.runtime.harness ORDER.json`.

An order without answers ends with the list of requests. The working directory holds the user's own tasks.
"""

import json
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

from lm_eval import simple_evaluate
from lm_eval.api.model import LM
from lm_eval.models.utils import normalize_gen_kwargs
from lm_eval.tasks import TaskManager
from lm_eval.utils import handle_non_serializable

_RESAMPLINGS = 1000  # only for figures that are no mean, such as BLEU
_SAMPLE_KEYS = ("doc_id", "filter", "target", "resps", "filtered_resps")


def _finish(order: dict[str, Any], result: dict[str, Any]) -> NoReturn:
    Path(order["output"]).write_text(json.dumps(result, default=handle_non_serializable))
    sys.exit()


def _request(instance: Any) -> dict[str, Any]:
    chat, options = instance.args[0], normalize_gen_kwargs(instance.args[1])
    sampling = {"max_tokens": options["max_gen_toks"], "temperature": options.get("temperature", options["do_sample"])}
    sampling["temperature"] = float(sampling["temperature"])
    return {
        "task": instance.task_name,
        "row": instance.doc_id,
        "messages": [{"role": message["role"], "content": message["content"]} for message in json.loads(chat)],
        "sampling": sampling | ({"top_p": options["top_p"]} if "top_p" in options else {}),
        "until": options["until"],
    }


class _Answered(LM):
    tokenizer_name = ""

    def __init__(self, order: dict[str, Any]) -> None:
        super().__init__()
        self._order = order

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        return json.dumps(chat_history)  # the server has the template

    def generate_until(self, instances: list[Any]) -> Any:
        """The harness calls this once, for all tasks."""
        requests = list(map(_request, instances))
        if not (answered := self._order["answered"]):
            _finish(self._order, {"requests": requests})
        if requests != answered["requests"]:
            raise ValueError("The tasks gave other prompts the second time, so the answers do not fit them.")
        return answered["texts"]

    def loglikelihood(self, instances: list[Any]) -> NoReturn:
        raise ValueError(f"`{instances[0].task_name}` is scored by log-likelihoods.")

    loglikelihood_rolling = loglikelihood


def _unreadable() -> list[str]:
    """The harness passes over a task file that it cannot read, without a word."""
    from lm_eval.tasks._yaml_loader import load_yaml

    found = []
    for path in sorted(Path().rglob("*.yaml")):
        try:
            load_yaml(path, resolve_func=False)
        except Exception as error:
            found.append(f"{path} cannot be read: {' '.join(str(error).split())}")
    return found[:3]


def _score(order: dict[str, Any]) -> dict[str, Any]:
    index = TaskManager(include_path=Path.cwd(), include_defaults=False)
    if not set(order["tasks"]) <= set(index.all_subtasks):  # reading the harness's own thousands takes seconds
        index = TaskManager(include_path=Path.cwd())
    for name in order["tasks"]:
        if name not in index.all_tasks:
            return {"unknown": name, "known": index.all_tasks, "unreadable": _unreadable()}
        # Where the task's own file tells, nothing is downloaded first.
        if (index.task_index[name].cfg or {}).get("output_type", "generate_until") != "generate_until":
            return {"failure": f"`{name}` is scored by log-likelihoods."}
    loaded = index.load(order["tasks"])
    for name, task in loaded["tasks"].items():
        if task.OUTPUT_TYPE != "generate_until":
            return {"failure": f"`{name}` is scored by log-likelihoods."}
        if task.get_config("gen_prefix") or getattr(task, "MULTIMODAL", False):
            return {"failure": f"`{name}` needs attachments, or an answer's first words, which Jumar does not send."}
    index.load = lambda _: loaded  # or every dataset would be read again
    found = simple_evaluate(
        _Answered(order),
        tasks=order["tasks"],
        task_manager=index,
        num_fewshot=order["shots"],
        limit=order["rows"],
        apply_chat_template=True,
        bootstrap_iters=_RESAMPLINGS,
    )
    samples = {
        task: [{key: row[key] for key in (*_SAMPLE_KEYS, *row["metrics"])} for row in rows]
        for task, rows in found["samples"].items()
    }
    return {"results": found["results"], "versions": found["versions"], "samples": samples}


def main(order_file: str) -> None:
    order = json.loads(Path(order_file).read_bytes())
    try:
        result = _score(order)
    except Exception as error:
        traceback.print_exc()
        result = {"failure": f"lm-evaluation-harness stopped: {type(error).__name__}: {error}"}
    _finish(order, result)


if __name__ == "__main__":
    main(sys.argv[1])
