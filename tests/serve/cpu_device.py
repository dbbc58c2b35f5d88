"""A device for the real vLLM 0.9.2, plugged in as vllm-ascend is: the forward pass runs in transformers on the CPU.

It has no tensor or expert parallelism, and always takes the likeliest token.
"""

import os
import socket

import torch
from transformers import AutoModelForCausalLM, DynamicCache
from vllm.platforms.interface import Platform, PlatformEnum


class Cpu(Platform):
    _enum = PlatformEnum.OOT
    device_name = device_type = "cpu"

    @classmethod
    def is_async_output_supported(cls, enforce_eager):
        return False

    @classmethod
    def supports_v1(cls, model_config):
        return True

    @classmethod
    def check_and_update_config(cls, vllm_config):
        vllm_config.cache_config.block_size = 16
        vllm_config.parallel_config.distributed_executor_backend = "uni"
        vllm_config.parallel_config.worker_cls = f"{__name__}.Worker"


class Worker:
    def __init__(self, vllm_config, **_):
        self.config, self.requests = vllm_config, {}

    def load_model(self):
        if os.environ.get("FULL_HOST") == socket.gethostname():
            raise RuntimeError("NPU out of memory. Tried to allocate 1.75 GiB (NPU 0; 60.96 GiB total capacity)")
        torch.set_num_threads(1)
        self.model = AutoModelForCausalLM.from_pretrained(self.config.model_config.model)

    def get_kv_cache_spec(self):
        from vllm.v1.kv_cache_interface import FullAttentionSpec

        return {"all": FullAttentionSpec(16, 1, 1, torch.float32, use_mla=False)}

    def determine_available_memory(self):
        return 1 << 20

    def _nothing(self, *_):
        pass

    init_device = initialize_from_config = initialize_cache = compile_or_warm_up_model = execute_dummy_batch = _nothing

    @torch.inference_mode()
    def execute_model(self, work):
        from vllm.v1.outputs import ModelRunnerOutput

        for name in work.finished_req_ids:
            self.requests.pop(name, None)
        for new in work.scheduled_new_reqs:
            print(f"A request with {new.sampling_params}")
            self.requests[new.req_id] = list(new.prompt_token_ids), DynamicCache()
        names, sampled = list(work.num_scheduled_tokens), []
        for name in names:
            tokens, cache = self.requests[name]
            logits = self.model(torch.tensor([tokens[cache.get_seq_length() :]]), past_key_values=cache).logits
            tokens.append(int(logits[0, -1].argmax()))
            sampled.append(tokens[-1:])
        return ModelRunnerOutput(names, {name: at for at, name in enumerate(names)}, sampled, None, None, {}, [])
