"""Runs as the workflow stores them: real plans, manifests and links, around made-up metrics and answers."""

import json
import math
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from jumar.errors import JumarError
from jumar.evaluate.summary import problem_line, summary_of
from jumar.store.files import write_json, write_json_lines
from jumar.store.job import Job, Outcome, execute
from jumar.store.links import refresh_links
from jumar.store.step import make_step
from jumar.train import metrics
from jumar.workflow.dispatch import run_job

LR = "actor_rollout_ref.actor.optim.lr"


def history(steps, gain=0.5, seed=0):
    noise = random.Random(seed).gauss
    return [
        {
            "step": step,
            metrics.REWARD: 0.2 + gain * (1 - math.exp(-4 * step / steps)) + noise(0, 0.03),
            "actor/kl_loss": gain * step / steps / 10 + abs(noise(0, 0.002)),
            "actor/entropy": 1.6 - gain * step / steps + noise(0, 0.03),
            "actor/grad_norm": math.exp(noise(0, 0.2)),
            "response_length/mean": 400 + 600 * gain * step / steps + noise(0, 20),
            "perf/throughput": noise(900, 20),
            "timing_s/gen": 6,
            "timing_s/update_actor": 3,
            metrics.STEP_SECONDS: 10,
        }
        | ({} if step % 50 else {"val-core/算术/acc/mean@1": 0.2 + gain * step / steps})
        for step in range(1, steps + 1)
    ]


def attempt(at, seconds, from_step, kind=None, **more):
    started = (datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=at)).isoformat()
    failure = kind and {"kind": kind, "cause": "On npu07, the run ended with exit code 1."}
    facts = {"attempt": str(at), "started": started, "seconds": seconds, "hosts": ["npu07"], "from_step": from_step}
    return facts | {"failure": failure} | more


def solved(count, of=100):
    return [1] * count + [0] * (of - count)


class StoredRun:
    def __init__(self, workspace, name, overrides=None, recipe=""):
        workspace.recipe(name, f"extend: smoke\ntrain: {json.dumps({'overrides': overrides or {}})}\n{recipe}")
        self.name, self.plan, self.begun = name, workspace.plan(name), {}
        self.results, self.steps = self.plan.setup.results, dict(self.plan.steps)
        packages = {"verl": "0.9.1", "torch": "2.13.0", "torch_npu": "2.13.0", "six": "1.17.0"}
        self.store("env", {"python": "3.11.7", "packages": packages})
        self.store("model", {"repository": "HuggingFaceTB/SmolLM2-135M-Instruct", "revision": "12fd25f"})
        self.store("data", {"sources": [{"name": "arithmetic"}]})

    def folder(self, label):
        return self.steps[label].folder(self.results)

    def link(self, label):
        self.begun[label] = self.steps[label]
        refresh_links(self.results, self.name, self.begun)

    def store(self, label, details=None, files=None, error=None, forced=False):
        def work(job):
            for name, content in (files or {}).items():
                if isinstance(content, bytes):
                    (job.folder / name).write_bytes(content)
                else:
                    (write_json_lines if isinstance(content, list) else write_json)(job.folder / name, content)
            job.commands.append({"host": "npu07", "argv": ["python", "-m", label, "a b"], "variables": {"A": "1"}})
            if error:
                raise error
            return Outcome(details or {})

        with suppress(JumarError, KeyboardInterrupt):
            execute(Job(self.steps[label], self.plan.setup, forced), work)
        self.link(label)
        return self

    def train(self, rows=None, attempts=(), **options):
        files = {metrics.HISTORY: rows or history(10), "attempts.jsonl": list(attempts)}
        return self.store("train", files=files, **options).store("export", forced=options.get("forced", False))

    def train_until(self, error, rows, files=None):
        """The rows are those of an attempt that never ended well."""
        live = [{"step": row["step"], "data": {k: v for k, v in row.items() if k != "step"}} for row in rows]
        return self.store("train", files={metrics.LIVE: live} | (files or {}), error=error)

    def add(self, label, **inputs):
        """A further evaluation, such as a checkpoint's."""
        settings = self.steps["eval-base"].settings | {"label": label}
        self.steps[label] = make_step("eval", label, settings, inputs or {"model": self.steps["export"]})
        return self

    def evaluate(self, model, rewards, question="第 {} 题：一加一等于几？", texts=("我不知道。", "答案是 2。")):
        """A problem's reward may be a list, with one for each sample."""
        lines = []
        for number, reward in enumerate(rewards):
            prompt = [{"role": "user", "content": question.format(number)}]
            row = {"data_source": "sums", "prompt": prompt, "reward_model": {"ground_truth": "007"}}
            answers = [
                {"text": texts[each > 0.5], "scores": {"score": each}, "tokens": 3, "truncated": False}
                for each in (reward if isinstance(reward, list) else [reward])
            ]
            lines.append(problem_line(number, row, answers))
        if (label := f"eval-{model}") not in self.steps:
            self.add(label)
        return self.store(label, summary_of(lines), {"answers.jsonl": lines})

    def quantize(self):
        layers = [{"layer": f"model.layers.{n}.mlp.down_proj", "tensors": 1, "error": 0.01 + n / 1e3} for n in range(7)]
        sizes = {"source_bytes": 269_000_000, "quantized_bytes": 164_000_000}
        return self.store("quantize", sizes, {"quantization_error.json": {"error": 0.012, "layers": layers}})

    def serve(self, text="巴黎是法国的首都。", flaw=None):
        check = {"passed": not flaw, "good": int(not flaw), "asked": 1, "startup_seconds": 41.5, "concurrency": 16}
        check |= {"first_token_seconds": 0.084, "tokens_per_second": 37.2, "total_tokens_per_second": 512.0}
        check["checks"] = [{"name": "streaming", "passed": True, "detail": "12 chunks"}]
        check["checks"].append({"name": "answers", "passed": not flaw, "detail": text})
        check["exchanges"] = [{"question": "法国的首都是哪里？", "text": text, "flaw": flaw}]
        error = flaw and JumarError("The answers are those of a broken model.\n  Compare with the model before W8A8.")
        return self.store("serve", files={"check.json": check}, error=error)

    def report(self):
        inputs = {
            label: step
            for label, step in self.begun.items()
            if step.stage not in ("env", "model", "data", "export", "report")
        }
        self.steps["report"] = make_step("report", self.name, self.plan.steps["report"].settings, inputs)
        run_job(Job(self.steps["report"], self.plan.setup))
        self.link("report")
        return self


def point(workspace, lr, seed, rewards, steps=10):
    """One run of a sweep over learning rates and seeds."""
    run = StoredRun(workspace, f"mine.lr-{lr}.seed-{seed}", {LR: lr, "data.seed": seed})
    run.train(history(steps, sum(rewards) / len(rewards) - 0.2, f"{lr} {seed}"))
    return run.evaluate("base", solved(len(rewards) // 5, len(rewards))).evaluate("trained", rewards)
