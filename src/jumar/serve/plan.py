"""The serve step, and the commands that start a server."""

import json
from typing import Any

from jumar.cluster.command import Command
from jumar.cluster.facts import Network
from jumar.config.sections.serve import Serve
from jumar.config.setup import Setup
from jumar.envs.environment import Environment
from jumar.errors import raise_all
from jumar.runtime.key_guard import KEY_VARIABLE, KeyGuard
from jumar.secrets import without_secrets
from jumar.store.step import Step, make_step

_LAYOUT = "Use `nodes`, `devices_per_node` and `replicas_per_node`."
_OWN_KEY = "Remove this. `jumar serve --key-file FILE` takes a key of yours."
_OWNED = {
    "host": "The server listens on loopback, or on the site's `interface`; `jumar serve --host` names another address.",
    "port": "A free port is chosen; `jumar serve --port` names one.",
    "api-key": "A key is generated, and passed outside the command line.",
    "served-model-name": "The model is served under the recipe's name.",
    "trust-remote-code": "Use `model.trust_remote_code`.",
    "quantization": "It follows from the recipe's `quantize`.",
    **dict.fromkeys(
        ("ssl-keyfile", "ssl-certfile", "uds"), "The server speaks plain HTTP; put a proxy in front for TLS."
    ),
    "headless": _LAYOUT,
    "tensor-parallel-size": _LAYOUT,
    **{f"data-parallel-{name}": _LAYOUT for name in ("size", "size-local", "start-rank", "address", "rpc-port")},
}


def serving(setup: Setup) -> Serve:
    """Evaluation needs a server even where the recipe asks for no serving check."""
    return setup.recipe.value.serve or Serve()


def option_name(written: str) -> str:
    return written.lstrip("-").replace("_", "-")


def server_settings(setup: Setup) -> dict[str, Any]:
    serve, stack = serving(setup), setup.stack.value
    if not stack.server:
        cause = f"The stack `{setup.stack.name}` has no server."
        key = "serve" if setup.recipe.value.serve else "evaluate"
        raise setup.recipe.fault(key, cause=cause, fix=f"Write `{key}: false`, or choose a stack with `server`.")
    if stack.server == "transformers" and serve.nodes * serve.devices_per_node > 1:
        raise setup.recipe.fault("serve", cause="transformers' server runs on one device.", fix="Remove the layout.")
    raise_all(
        setup.recipe.fault("serve", "arguments", name, cause="Jumar sets this itself.", fix=_OWNED[option_name(name)])
        for name in serve.arguments
        if option_name(name) in _OWNED
    )
    raise_all(
        source.fault(*keys, name, cause="Jumar sets the server's key itself.", fix=_OWN_KEY)
        for source, keys, names in (
            (setup.recipe, ("serve", "variables"), serve.variables),
            (setup.site, ("variables",), setup.site.value.variables),
        )
        for name in names
        if name in ("VLLM_API_KEY", KEY_VARIABLE)
    )
    arguments = {option_name(name): value for name, value in serve.arguments.items()}
    return {
        "server": stack.server,
        "arguments": arguments,
        "variables": without_secrets(stack.variables | serve.variables),
    }


def plan_serve(setup: Setup, env: Step, model: Step) -> Step:
    layout = serving(setup).model_dump(include={"nodes", "devices_per_node", "replicas_per_node", "request"})
    layout |= serving(setup).model_dump(include={"questions", "chat"}, exclude_defaults=True)
    return make_step("serve", model.name, server_settings(setup) | layout, {"env": env, "model": model})


def _options(arguments: dict[str, Any]) -> list[str]:
    argv = []
    for name, value in arguments.items():
        if isinstance(value, bool):
            argv.append(f"--{'' if value else 'no-'}{option_name(name)}")
        elif value is not None:
            values = value if isinstance(value, list) else [value]
            argv += [f"--{option_name(name)}", *(json.dumps(v) if isinstance(v, dict) else str(v) for v in values)]
    return argv


def _vllm_options(setup: Setup, step: Step, network: Network, rank: int) -> dict[str, Any]:
    serve = serving(setup)
    options: dict[str, Any] = {"tensor-parallel-size": serve.devices_per_node // serve.replicas_per_node}
    if step.inputs["model"].settings.get("format") == "modelslim":  # the other format names itself in config.json
        options["quantization"] = "ascend"
    if (replicas := serve.nodes * serve.replicas_per_node) > 1:
        options |= {
            "data-parallel-size": replicas,
            "data-parallel-size-local": serve.replicas_per_node,
            "data-parallel-address": network.head,
            "data-parallel-rpc-port": network.ports[1],
        }
    # On the head, a start rank would switch newer vLLM to balancing each host on its own.
    return options | ({"headless": True, "data-parallel-start-rank": rank * serve.replicas_per_node} if rank else {})


def server_commands(
    setup: Setup, step: Step, network: Network, key: str | None, host: str | None = None
) -> list[Command]:
    """The server listens on `host`, or else on the first host's own address. With no key, it answers anyone."""
    serve, environment = serving(setup), Environment(setup, step.inputs["env"])
    model = str(step.inputs["model"].folder(setup.results))
    shared: dict[str, Any] = {
        "host": host or network.head,
        "port": network.ports[0],
        "served-model-name": setup.recipe.name,
    }
    shared["trust-remote-code"] = setup.recipe.value.model.trust_remote_code or None
    guard = None if key is None else f"{KeyGuard.__module__}.{KeyGuard.__name__}"
    commands = []
    for rank, (name, address) in enumerate(network.addresses.items()):
        if setup.stack.value.server == "vllm":
            argv = ["vllm", "serve", model, *_options(shared | _vllm_options(setup, step, network, rank))]
            argv += _options({"middleware": guard})
            variables = {"VLLM_API_KEY": key or "", "VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": address}
        else:
            argv = [environment.python, "-m", "jumar.runtime.cpu_server", model, *_options(shared)]
            variables = {}
        variables |= {KEY_VARIABLE: key or ""} | serve.variables
        commands.append(environment.command(argv + _options(serve.arguments), name, variables, address))
    return commands
