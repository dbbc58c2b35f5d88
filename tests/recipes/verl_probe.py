"""Do what `main_ppo` and its workers do with their arguments, short of Ray and devices. Runs in a stack's Python.

Usage: python verl_probe.py ANSWER.json [--config-name=NAME] OVERRIDE...
"""

import argparse
import json
import sys
from pathlib import Path

import verl
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from transformers import AutoModelForImageTextToText

# verl before 0.7.1 imports this class by the name that it had in transformers 4.
sys.modules["transformers"].AutoModelForVision2Seq = AutoModelForImageTextToText

from verl.trainer.ppo.utils import need_critic  # noqa: E402
from verl.utils.config import omega_conf_to_dataclass, validate_config  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("answer", type=Path)
    parser.add_argument("--config-name", default="ppo_trainer")
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_intermixed_args()
    with initialize_config_dir(str(Path(verl.__file__).parent / "trainer/config"), version_base=None):
        config = compose(arguments.config_name, arguments.overrides)
    workers = config.actor_rollout_ref
    has_reference = workers.actor.use_kl_loss or config.algorithm.use_kl_in_reward
    validate_config(config, use_reference_policy=has_reference, use_critic=need_critic(config))
    # The dataclasses refuse `+` keys that Hydra lets through.
    for section in (workers.actor, workers.rollout, config.algorithm):
        omega_conf_to_dataclass(section)
    resolved = OmegaConf.to_container(config, resolve=True)
    arguments.answer.write_text(json.dumps({"verl": verl.__file__, "config": resolved}))


if __name__ == "__main__":
    main()
