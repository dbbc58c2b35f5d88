description: lm-evaluation-harness, which writes the prompts of `evaluate.tasks` and scores the answers
accelerator: cpu
python: ">=3.11,<3.14"
lock: lm-eval.lock
packages:
  - lm-eval[ifeval,math]==0.4.13
imports: [lm_eval.evaluator]

variables:
  HF_HUB_DISABLE_TELEMETRY: "1"
  HF_UPDATE_DOWNLOAD_COUNTS: "0"  # or `datasets` reports even a local file to the internet
