"""Be one node of a Ray cluster until stopped. With a command: wait for every device, run it, and exit with it."""

import argparse
import contextlib
import os
import shlex
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn

import ray

from jumar.runtime import fork_server
from jumar.runtime.fence import keep_fenced

# verl reserves 3 CPUs beside each device and a few for its helpers; with fewer, Ray waits for ever.
_CPUS_PER_DEVICE, _CPUS_FOR_HELPERS = 3, 3
_JOIN_SECONDS = 600
_LOOPBACK = "127.0.0.1"
_VITAL = {"raylet", "gcs_server"}


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", required=True, help="this host's address")
    parser.add_argument("--head", required=True, help="the head's address and port")
    parser.add_argument("--resource", required=True, choices=["GPU", "NPU"])
    parser.add_argument("--devices", type=int, required=True)
    parser.add_argument("--nodes", type=int, required=True)
    parser.add_argument("--object-store-bytes", type=int)
    parser.add_argument("--on-cpu", action="store_true", help="the devices are parts of this host's processor")
    parser.add_argument("command", nargs="*", help="given to the head only")
    return parser.parse_args()


def _start_ray(options: argparse.Namespace) -> None:
    from ray._private.node import Node
    from ray.scripts.scripts import start

    # Even with the dashboard and usage statistics off, Ray's API server asks the cloud metadata services
    # where it runs, and no setting stops that. verl does not use this server.
    assert hasattr(Node, "start_api_server"), "this Ray starts its API server in another way"
    Node.start_api_server = lambda *_, **__: None
    Node.start_ray_client_server = lambda *_, **__: None  # nor this one, which no option turns off either

    cpus = max(len(os.sched_getaffinity(0)), _CPUS_PER_DEVICE * options.devices + _CPUS_FOR_HELPERS)
    arguments = [f"--node-ip-address={options.address}", f"--num-cpus={cpus}", "--disable-usage-stats"]
    arguments.append(f"--temp-dir={_ray_folder()}")
    # Ports that the system picks let two runs share a host.
    arguments += ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
    if options.resource == "GPU":
        arguments.append(f"--num-gpus={options.devices}")
    else:
        arguments += ["--num-gpus=0", f'--resources={{"NPU": {options.devices}}}']
    if options.object_store_bytes:
        arguments.append(f"--object-store-memory={options.object_store_bytes}")
    if options.command:
        port = options.head.rpartition(":")[2]
        arguments += ["--head", f"--port={port}", "--include-dashboard=false"]
    else:
        _wait_for_head(options.head)
        arguments.append(f"--address={options.head}")
    start.main(arguments, standalone_mode=False)


def _share_cores(devices: int) -> None:
    """Ray gives each of verl's workers one thread, unless the variable is set."""
    import psutil  # Ray brings it
    from ray._private.utils import get_num_cpus

    allowed = min(len(os.sched_getaffinity(0)), get_num_cpus(override_docker_cpu_warning=True))  # knows quotas
    cores = min(allowed, psutil.cpu_count(logical=False) or allowed)
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores // devices)))


def _start_fork_server() -> None:
    """A stack uses it by giving Ray this variable as `py_executable`."""
    os.environ["JUMAR_WORKER_PYTHON"] = f"{sys.executable} -S -m {fork_server.__name__}"
    os.posix_spawn(sys.executable, [sys.executable, "-m", fork_server.__name__], os.environ)


def _ray_folder() -> Path:
    return Path(os.environ["JUMAR_SCRATCH"], "ray")


def _give_up(reason: str) -> NoReturn:
    print(f"Error: {reason}.", file=sys.stderr)
    sys.exit(os.EX_TEMPFAIL)


def _wait_for_head(head: str) -> None:
    host, _, port = head.rpartition(":")
    deadline = time.monotonic() + _JOIN_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((host, int(port)), timeout=5):
            return
        time.sleep(0.5)
    _give_up(f"Ray's head at {head} did not answer within {_JOIN_SECONDS} s")


def _wait_for_devices(options: argparse.Namespace) -> None:
    ray.init(address=options.head, log_to_driver=False)
    wanted, deadline = options.nodes * options.devices, time.monotonic() + _JOIN_SECONDS
    while (joined := int(ray.cluster_resources().get(options.resource, 0))) < wanted:
        if time.monotonic() > deadline:
            _give_up(f"only {joined} of {wanted} devices joined Ray within {_JOIN_SECONDS} s")
        time.sleep(0.5)
    ray.shutdown()


def _wait_for(command: "subprocess.Popen[bytes] | None") -> int:
    """Ray itself takes a minute to notice that a part of it has died."""
    while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT):
        if command and ended.si_pid == command.pid:
            return code if (code := command.wait()) >= 0 else 128 - code
        name = Path(f"/proc/{ended.si_pid}/comm").read_text().strip()
        code = os.waitstatus_to_exitcode(os.waitpid(ended.si_pid, 0)[1])
        if name in _VITAL:
            break
    _give_up(f"Ray's {name} ended with exit code {code}")


def _restart_under_a_plain_path() -> None:
    """Ray starts its workers through a shell, without quoting the interpreter's path."""
    if shlex.quote(sys.executable) != sys.executable:
        (alias := Path(os.environ["JUMAR_SCRATCH"], "python")).symlink_to(sys.prefix)
        python = str(alias / Path(sys.executable).relative_to(sys.prefix))
        os.execv(python, [python, "-m", "jumar.runtime.ray_node", *sys.argv[1:]])


def main() -> int:
    _restart_under_a_plain_path()
    options = _parse()
    if options.address != _LOOPBACK:  # there, Ray keeps to it by itself
        threading.Thread(target=keep_fenced, args=[options.address], daemon=True).start()
    if options.on_cpu:
        _share_cores(options.devices)
        _start_fork_server()
    _start_ray(options)
    if not options.command:
        return _wait_for(None)
    if options.nodes > 1:
        _wait_for_devices(options)
    return _wait_for(subprocess.Popen(options.command, env=os.environ | {"RAY_ADDRESS": options.head}))


if __name__ == "__main__":
    sys.exit(main())
