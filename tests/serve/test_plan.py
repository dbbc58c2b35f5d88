import json

import pytest

from jumar.cluster.facts import Network
from jumar.errors import JumarError
from jumar.serve.plan import server_commands

# From the openPangu vllm-ascend guide.
VARIABLES = {
    "OMP_PROC_BIND": "false",
    "OMP_NUM_THREADS": "100",
    "VLLM_USE_V1": "1",
    "HCCL_BUFFSIZE": "1024",
    "VLLM_ENABLE_FUSED_EXPERTS_ALLGATHER_EP": "1",
    "VLLM_ASCEND_ENABLE_TOP_N_SIGMA": "1",
    "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True",
} | {f"{library}_SOCKET_IFNAME": "cluster0" for library in ("GLOO", "TP", "HCCL")}
OPTIONS = {
    "host": "192.0.2.0",
    "port": "8004",
    "data-parallel-size-local": "4",
    "data-parallel-address": "192.0.2.0",
    "data-parallel-rpc-port": "13389",
    "tensor-parallel-size": "2",
    "seed": "1024",
    "enable-expert-parallel": "",
    "max-num-seqs": "8",
    "max-model-len": "32768",
    "max-num-batched-tokens": "4096",
    "trust-remote-code": "",
    "no-enable-prefix-caching": "",
    "gpu-memory-utilization": "0.9",
    "additional-config": json.dumps(
        {f"{part}_config": {"enabled": True} for part in ("ascend_scheduler", "torchair_graph")}
    ),
}


@pytest.mark.parametrize(("recipe", "nodes"), [("pangu_bf16", 8), ("pangu_w8a8", 4), ("pangu_w8a8_mtp", 4)])
def test_each_pangu_rank_gets_the_guides_command(workspace, recipe, nodes):
    workspace.site("a2", kind="ssh", hosts=["npu[0-7]"], device="A2")
    plan = workspace.plan(recipe, "a2")
    network = Network({f"npu{rank}": f"192.0.2.{rank}" for rank in range(nodes)}, ["8004", "13389"])
    commands = server_commands(plan.setup, plan.steps["serve"], network, "s3cret")
    expected = OPTIONS | {"data-parallel-size": str(4 * nodes), "served-model-name": recipe}
    expected |= {"middleware": "jumar.runtime.key_guard.KeyGuard"} | ({"quantization": "ascend"} if nodes == 4 else {})
    assert len(commands) == nodes
    for rank, command in enumerate(commands):
        options = dict(option.partition(" ")[::2] for option in " ".join(["", *command.argv[3:]]).split(" --")[1:])
        assert options == expected | ({"headless": "", "data-parallel-start-rank": str(4 * rank)} if rank else {})
        assert (VARIABLES | {"HCCL_IF_IP": f"192.0.2.{rank}"}).items() <= command.variables.items()
        assert "s3cret" not in str(command.shown())


@pytest.mark.parametrize(
    ("serve", "said"),
    [
        ("request: {stream: true}", "sets `stream` itself"),
        ("request: {max_tokens: many}", "whole number above 0"),
        ("questions: {Why: []}", "at least 1 item"),
        ("variables: {VLLM_API_KEY: mine}", "--key-file"),
        ("arguments: {ssl_keyfile: k.pem}", "plain HTTP"),
    ],
)
def test_what_the_check_could_not_work_with_is_refused(project, serve, said):
    project.recipe("bad", f"extend: m\nserve: {{{serve}}}\n")
    with pytest.raises(JumarError, match=f"bad.yaml:2(.|\n)*{said}"):
        project.plan("bad")


def test_answers_to_own_questions_stay_text(project):
    project.recipe("own", "extend: m\nserve: {questions: {'Which agent?': 007, 'Half of 1?': [0.50, 1/2]}}\n")
    assert project.plan("own").steps["serve"].settings["questions"] == {
        "Which agent?": ["007"],
        "Half of 1?": ["0.50", "1/2"],
    }
