"""The real CPU server with SmolLM2."""

import json
import shutil

import httpx
import pytest

from jumar.serve.exchange import BadReply, ask

from .running import serving


@pytest.mark.slow
def test_each_request_samples_in_its_own_way(real_workspace, tmp_path):
    options = ["--model", "base", "--key-file", tmp_path / "key"]
    with (
        serving(real_workspace, "smoke", *options) as (server, offer),
        httpx.Client(base_url=offer["url"], trust_env=False) as client,
    ):

        def story(stream=False, **fields):
            return ask(client, "Tell a story.", {"model": "smoke", "max_tokens": 4} | fields, True, stream, 600).text

        assert client.post(offer["url"].replace("v1", "reset")).status_code == 401
        client.headers["Authorization"] = f"Bearer {(tmp_path / 'key').read_text().strip()}"
        greedy = "Once upon a time"
        assert story(temperature=0) == story(stream=True, temperature=0) == greedy
        assert greedy not in {story(temperature=50, top_k=-1), story(stream=True, temperature=50, top_k=-1)}
        assert story(temperature=50, top_k=1) == story(temperature=50, top_p=0) == greedy
        with pytest.raises(BadReply, match="`top_p` must be a number"):
            story(temperature=1, top_p=7)
        server.terminate()
        assert server.wait() == 0


@pytest.mark.full
def test_a_model_without_a_chat_template_passes_on_completions(real_workspace, smol_model):
    shutil.copytree(smol_model, folder := real_workspace.root / "plain")
    tokenizer = json.loads((folder / "tokenizer_config.json").read_text())
    del tokenizer["chat_template"]
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))
    real_workspace.recipe("plain", "stack: cpu\nmodel: {path: plain}\nserve: {request: {max_tokens: 16}}\n")
    real_workspace.snakemake("serve_plain")
    checks = json.loads((real_workspace.root / "results/plain/serve/check.json").read_text())["checks"]
    assert "plain completion" in next(check["detail"] for check in checks if check["name"] == "chat")
