"""Stands in for verl's trainer, which needs NPUs for this recipe. It records what it and each Ray node were given."""

import json
import os
import resource
import sys
import zipfile
from pathlib import Path

import ray


@ray.remote(resources={"NPU": 16})
class Node:
    def look(self):
        preloaded = "libjemalloc" in Path("/proc/self/maps").read_text()
        return {
            "variables": dict(os.environ),
            "jemalloc": preloaded,
            "files": resource.getrlimit(resource.RLIMIT_NOFILE),
        }


if __name__ == "__main__":
    pairs = (word.partition("=") for word in sys.argv[1:])
    settings = {key: value.strip("'").replace("\\'", "'") for key, _, value in pairs}
    ray.init()
    nodes = [Node.remote() for _ in range(int(settings["trainer.nnodes"]))]
    seen = ray.get([node.look.remote() for node in nodes], timeout=120)
    Path(os.environ["RECORD"]).write_text(json.dumps({"argv": sys.argv[1:], "nodes": seen}))

    checkpoint = Path(settings["trainer.default_local_dir"], "global_step_1")
    (checkpoint / "actor/dist_ckpt").mkdir(parents=True)
    (checkpoint / "actor/dist_ckpt/metadata.json").write_text("{}")
    zipfile.ZipFile(checkpoint / "data.pt", "w").close()
    row = {"step": 1, "data": {"critic/score/mean": 0, "timing_s/step": 1}}
    Path(os.environ["VERL_FILE_LOGGER_PATH"]).write_text(json.dumps(row) + "\n")
