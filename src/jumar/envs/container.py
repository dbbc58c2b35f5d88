"""Containers: the Containerfile of a stack, and the engine command that runs something in an image."""

import json
from pathlib import Path

from jumar.config.setup import Setup
from jumar.envs.plan import architecture, base_image
from jumar.store.step import Step, digest

IMAGE_ROOT = Path("/opt/jumar")
IMAGE_ARCHIVE = "image.tar"
_NPU_CONTROL_DEVICES = ("davinci_manager", "devmm_svm", "hisi_hdc")
_NPU_HOST_FILES = ("/usr/local/dcmi", "/usr/local/bin/npu-smi", "/etc/ascend_install.info", "/etc/hccn.conf")
_CHIPS = {"A2": 8, "A3": 16}


def image_name(env: Step) -> str:
    return f"localhost/jumar:{env.key.partition('/')[2].lstrip('.-')}"


def mirrored_base(setup: Setup) -> str:
    image = base_image(setup) or "<no image>"
    mirrors = setup.site.value.mirrors.images
    start = max((start for start in mirrors if image.startswith(start)), key=len, default=None)
    return mirrors[start] + image.removeprefix(start) if start else image


def _mount(source: Path | str, target: Path | str, *flags: str) -> str:
    """--mount takes one CSV row, so a path with a comma or a quote is quoted."""
    fields = ["type=bind", f"source={source}", f"target={target}", *flags]
    return "--mount=" + ",".join('"' + f.replace('"', '""') + '"' if {",", '"'} & set(f) else f for f in fields)


def run_prefix(
    setup: Setup, image: str, mounts: dict[Path, Path] | None = None, read_only: list[Path] | None = None
) -> list[str]:
    site = setup.site.value
    argv = [*site.environment.engine, "run", "--rm", "--interactive", "--network=host", "--ipc=host", "--entrypoint="]
    if setup.stack.value.accelerator == "cuda":
        argv.append("--device=nvidia.com/gpu=all" if "podman" in site.environment.engine[0] else "--gpus=all")
    elif setup.stack.value.accelerator == "npu":
        chips = [f"davinci{number}" for number in range(site.devices_per_node or _CHIPS.get(site.device, 0))]
        argv += [f"--device=/dev/{name}" for name in (*chips, *_NPU_CONTROL_DEVICES)]
        argv += [_mount(path, path, "readonly") for path in (f"{site.ascend_home}/driver", *_NPU_HOST_FILES)]
    argv += [_mount(source, target) for source, target in {setup.results: setup.results, **(mounts or {})}.items()]
    argv += [
        _mount(path, path, "readonly")
        for path in dict.fromkeys(read_only or [])
        if not path.is_relative_to(setup.results)
    ]
    return [*argv, *site.environment.run_options, image]


def prepared_base(setup: Setup) -> str:
    """The base image with the stack's system packages, in which the environment is built."""
    if not (commands := setup.stack.value.image_setup):
        return mirrored_base(setup)
    return f"localhost/jumar:base-{digest([base_image(setup), commands, architecture(setup)])}"


def base_containerfile(setup: Setup) -> str:
    runs = (f"RUN {json.dumps(['/bin/sh', '-c', command])}\n" for command in setup.stack.value.image_setup)
    return f"FROM {mirrored_base(setup)}\n" + "".join(runs)


def containerfile(base: str, variables: dict[str, str], search_paths: dict[str, list[str]]) -> str:
    """The environment is copied in: it was built in a running container, where drivers and cached wheels are."""

    def escaped(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)[1:-1].replace("$", "\\$")

    lines = [f"FROM {base}", f"COPY root {IMAGE_ROOT}"]
    lines += [f'ENV {name}="{escaped(value)}"' for name, value in variables.items()]
    lines += [f'ENV {name}="{escaped(":".join(paths))}${{{name}:+:${name}}}"' for name, paths in search_paths.items()]
    return "\n".join(lines) + "\n"
