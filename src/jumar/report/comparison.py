"""Several runs: which are seeds of one setting, which may be compared, and which setting is best."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from jumar.report.contrast import contrast, seed_noise
from jumar.report.evaluations import BASE, TRAINED, W8A8, Evaluation
from jumar.report.findings import Findings, Row
from jumar.report.provenance import settings_of
from jumar.report.stages import Stage
from jumar.report.verdicts import Verdict
from jumar.report.wording import change, counted, listed, score

UNSET = "unset"
_MOST_KEYS_IN_A_NAME, _LONGEST_NAME = 3, 60

Sections = dict[str, Row]


def _is_seed(key: str) -> bool:
    return key.lower().endswith("seed")


def _part(known: Sections, seeds: bool) -> Sections:
    return {name: {key: x for key, x in its.items() if _is_seed(key) == seeds} for name, its in known.items()}


def _differing(known: list[Sections]) -> list[tuple[str, str]]:
    """Sections and keys. Only runs that have begun a section's stage have a say in it."""
    keys = dict.fromkeys((section, key) for each in known for section, values in each.items() for key in values)
    return [
        (section, key)
        for section, key in keys
        if len({str(each[section].get(key, UNSET)) for each in known if section in each}) > 1
    ]


@dataclass(eq=False)
class Setting:
    """Runs that differ in nothing but their seeds."""

    sections: Sections
    runs: list[Findings] = field(default_factory=list)
    name: str = ""


class Comparison:
    def __init__(self, runs: list[Findings]) -> None:
        self.runs = runs
        self._sections = {found: settings_of(found.run) for found in runs}
        self.settings = self._grouped()
        self.keys = [(s, key) for s, key in _differing([each.sections for each in self.settings]) if not _is_seed(key)]
        self._name_settings()

    def _grouped(self) -> list[Setting]:
        seeds, rest = ({found: _part(known, way) for found, known in self._sections.items()} for way in (True, False))

        def replicates(one: Findings, other: Findings) -> bool:
            shared = rest[one].keys() & rest[other].keys()
            alike = "train" in shared and all(rest[one][section] == rest[other][section] for section in shared)
            return alike and any(seeds[one][section] != seeds[other][section] for section in shared)

        settings: list[Setting] = []
        for found in sorted(self.runs, key=lambda found: -len(self._sections[found])):
            setting = next((each for each in settings if all(replicates(found, x) for x in each.runs)), None)
            if not setting:
                settings.append(setting := Setting(self._sections[found]))
            setting.runs.append(found)
        return sorted(settings, key=lambda setting: min(map(self.runs.index, setting.runs)))

    def _name_settings(self) -> None:
        """By their runs' names, unless seeds would make those misleading."""
        replicated = any(len(setting.runs) > 1 for setting in self.settings)
        short = short_keys([key for _, key in self.keys])
        names = [", ".join(f"{short[key]} {value}" for key, value in self.values(s).items()) for s in self.settings]
        for setting, name in zip(self.settings, names, strict=True):
            fits = len(self.keys) <= _MOST_KEYS_IN_A_NAME and 0 < len(name) <= _LONGEST_NAME and names.count(name) == 1
            others = f" and {counted(len(setting.runs) - 1, 'more seed')}" if len(setting.runs) > 1 else ""
            setting.name = name if replicated and fits else setting.runs[0].run.name + others

    def values(self, setting: Setting) -> dict[str, Any]:
        return {key: setting.sections[s].get(key, UNSET) for s, key in self.keys if s in setting.sections}

    @cached_property
    def judged(self) -> dict[Findings, Evaluation]:
        """The trained model, or the W8A8 one where runs differ only after training. Never a stand-in for either."""
        trains = any("train" in found.run.stages for found in self.runs)

        def unquantized(found: Findings) -> Evaluation | None:
            if "train" in found.run.stages or (trains and not found.run.complete):
                return found.evaluations.get(TRAINED)
            return found.evaluations.get(BASE)

        chosen = {found: evaluation for found in self.runs if (evaluation := unquantized(found))}
        sharing: dict[Stage, list[Sections]] = {}
        for found, each in chosen.items():
            sharing.setdefault(each.stage, []).append(self._sections[found])
        if any(section == "quantize" for known in sharing.values() for section, _ in _differing(known)):
            plain = {found: each for found, each in chosen.items() if self._sections[found].get("quantize") == {}}
            chosen = plain | {found: found.evaluations[W8A8] for found in chosen if W8A8 in found.evaluations}
        # Unfinished runs with one base model between them have yet to come to what sets them apart.
        early = {x for x, each in chosen.items() if each.model == BASE and len(sharing[each.stage]) > 1}
        return {x: each for x, each in chosen.items() if each.problems and (x.run.complete or x not in early)}

    @cached_property
    def cohorts(self) -> list[dict[Setting, list[Evaluation]]]:
        """The evaluations that share their problems and their reward, by setting; the largest set first."""
        cohorts: list[tuple[Evaluation, dict[Setting, list[Evaluation]]]] = []
        for setting in self.settings:
            for evaluation in filter(None, map(self.judged.get, setting.runs)):
                if not any(first.pairs_with(evaluation) for first, _ in cohorts):
                    cohorts.append((evaluation, {}))
                seeds = next(c for first, c in cohorts if first.pairs_with(evaluation)).setdefault(setting, [])
                if all(each.stage is not evaluation.stage for each in seeds):  # a seed that changed nothing
                    seeds.append(evaluation)
        return sorted((cohort for _, cohort in cohorts), key=len, reverse=True)

    @cached_property
    def rankings(self) -> list[list[Row]]:
        return [list(_ranking(number, cohort)) for number, cohort in enumerate(self.cohorts, 1)]

    def difference_rows(self) -> Iterator[Row]:
        keys = _differing(list(self._sections.values()))
        for setting in self.settings:
            for found in setting.runs:
                known = self._sections[found]
                values = {key: known[section].get(key, UNSET) for section, key in keys if section in known}
                yield {"run": found.run.name, "setting": setting.name} | values

    def verdicts(self) -> list[Verdict]:
        trained_apart = len({found.run.stages.get("train") for found in self.judged}) > 1
        ranked = [_verdict(each, trained_apart) for each in self.rankings if len(each) > 1 or each[0]["seeds"] > 1]
        if not self.rankings or (len(self.rankings) == 1 and not ranked):
            detail = "A comparison needs two runs with held-out scores, which a recipe's `evaluate` gives."
            ranked.append(Verdict("comparison", "note", "The data cannot tell yet which is better", detail=detail))
        return [*ranked, *self._incomparable(), *self._unscored()]

    def _incomparable(self) -> Iterator[Verdict]:
        if len(self.cohorts) > 1:
            firsts = [next(iter(cohort.values()))[0] for cohort in self.cohorts]
            unlike = ["held-out problems"] * (len({each.problems for each in firsts}) > 1)
            unlike += ["rewards"] * any(
                x.stage.settings.get("reward") != firsts[0].stage.settings.get("reward") for x in firsts
            )
            groups = [listed(f.run.name for f, each in self.judged.items() if x.pairs_with(each)) for x in firsts]
            detail = f"Only runs within one group are compared: {listed(f'[{group}]' for group in groups)}. "
            detail += "To compare across them, give them the same `data`, `evaluate.rows` and `reward`."
            yield Verdict("comparison", "unclear", f"Runs with different {listed(unlike)} are not compared", "", detail)

    def _unscored(self) -> Iterator[Verdict]:
        left_out = [found.run for found in self.runs if found not in self.judged]
        if failed := [run.name for run in left_out if run.state == "failed"]:
            detail = (
                f"{listed(failed)}. The ranking leaves failed runs out, which flatters a setting that makes runs fail."
            )
            yield Verdict("state", "bad", f"{counted(len(failed), 'run')} failed before scoring", detail=detail)
        if others := [f"{run.name} ({run.state})" for run in left_out if run.state != "failed"]:
            title = f"No held-out score for {counted(len(others), 'run')}"
            yield Verdict("state", "note", title, detail=f"The ranking leaves out {listed(others)}.")
        if late := [found.run.name for found in self.judged if found.run.state == "failed"]:
            detail = f"{listed(late)}. The ranking counts them; the table of runs gives the cause."
            yield Verdict("state", "bad", f"{counted(len(late), 'run')} failed after scoring", detail=detail)


def short_keys(keys: list[str]) -> dict[str, str]:
    """Each key's shortest ending that no other has, and that is more than a letter."""

    def short(key: str) -> str:
        parts = key.split(".")
        endings = (".".join(parts[-count:]) for count in range(1, len(parts)))
        return next((end for end in endings if len(end) > 1 and sum(x.endswith(f".{end}") for x in keys) == 1), key)

    return {key: short(key) for key in keys}


def _ranking(number: int, cohort: dict[Setting, list[Evaluation]]) -> Iterator[Row]:
    """The leader is known only from the data, so the risk is divided among all pairs, and not only the leader's."""
    scores = {setting: np.array([each.rewards for each in seeds]) for setting, seeds in cohort.items()}
    order = sorted(scores, key=lambda setting: -scores[setting].mean())
    noise, pairs = seed_noise(list(scores.values())), math.comb(len(order), 2)
    for setting in order:
        means = scores[setting].mean(axis=1)
        gap = (
            {"verdict": "leader"} if setting is order[0] else contrast(scores[order[0]], scores[setting], pairs, noise)
        )
        yield {
            "group": number,
            "setting": setting.name,
            "model": cohort[setting][0].model,
            "seeds": len(means),
            "problems": scores[setting].shape[1],
            "reward": float(means.mean()),
            "lowest_seed": float(means.min()),
            "highest_seed": float(means.max()),
            **{name: gap.get(name) for name in ("mean", "low", "high", "verdict")},
        }


def _verdict(ranking: list[Row], trained_apart: bool) -> Verdict:
    leader, *rest = ranking
    name, problems = leader["setting"], counted(leader["problems"], "held-out problem")
    if not rest:
        figures = f"{score(leader['lowest_seed'])} to {score(leader['highest_seed'])}"
        detail = f"The lowest and the highest reward of {name}, on {problems}. Their mean is {score(leader['reward'])}."
        return Verdict("comparison", "note", f"These are {leader['seeds']} seeds of one setting", figures, detail)
    level, second = [row["setting"] for row in rest if row["verdict"] == "unclear"], rest[0]
    lead = {"mean": abs(second["mean"]), "low": -second["high"], "high": -second["low"]}
    detail = f"{name} leads {second['setting']} by {change(lead)}, on the same {problems}."
    if not level:
        title = (
            f"{name} is better than {second['setting']}" if len(rest) == 1 else f"{name} is the best of {len(ranking)}"
        )
    elif len(level) < len(rest):
        title = f"{name} leads, but the data cannot tell it from {listed(level)}"
        detail += f" It is better than {listed(row['setting'] for row in rest if row['setting'] not in level)}."
    else:
        title = "The data cannot tell " + (f"{name} from {level[0]}" if len(rest) == 1 else "which setting is best")
    seeds = {row["seeds"] for row in ranking}
    if trained_apart and seeds == {1}:
        title += "" if level else ", with one seed each"
        detail += (
            " Seed noise is unmeasured: this compares these models, and other seeds may rank the settings otherwise."
        )
    elif trained_apart:
        detail += " The spread between seeds is counted"
        detail += "; a setting with one seed is taken to vary as the others do." if 1 in seeds else "."
    figures = f"{score(leader['reward'])} against {score(second['reward'])}"
    return Verdict("comparison", "unclear" if level else "good", title, figures, detail)
