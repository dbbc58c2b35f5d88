"""A verl platform whose device is the host's processor."""

import contextlib
from typing import Any

import psutil
import torch
from verl.plugin.platform.platform_base import PlatformBase
from verl.plugin.platform.platform_manager import PlatformRegistry


class _DeviceModule:
    """`torch.cpu`, with the calls of `torch.cuda` that verl makes on any device."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch.cpu, name)

    set_rng_state = staticmethod(torch.set_rng_state)

    def empty_cache(self) -> None:
        pass

    def get_device_name(self, device: object = None) -> str:
        return "CPU"

    def memory_allocated(self, device: object = None) -> int:
        return psutil.Process().memory_info().rss

    memory_reserved = max_memory_allocated = max_memory_reserved = memory_allocated

    def mem_get_info(self, device: object = None) -> tuple[int, int]:
        memory = psutil.virtual_memory()
        return memory.available, memory.total


@PlatformRegistry.register(platform="cpu")
class CpuPlatform(PlatformBase):
    device_name = "cpu"
    vendor_name = "generic"
    device_module = _DeviceModule()

    def _not_needed(self, *_: object, **__: object) -> None:
        pass

    set_device = synchronize = set_allocator_settings = empty_cache = _not_needed
    profiler_start = profiler_stop = cudart = _not_needed

    def is_available(self) -> bool:
        return True

    def is_platform_available(self, use_smi_check: bool = False) -> bool:
        return False  # never detected: only VERL_PLATFORM=cpu selects it

    def current_device(self) -> torch.device:
        return torch.device("cpu")  # verl hands this to Tensor.to(), where a number means an accelerator

    def device_count(self) -> int:
        return 1

    def manual_seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    manual_seed_all = manual_seed

    def get_device_capability(self, device_index: int = 0) -> tuple[None, None]:
        return None, None

    def communication_backend_name(self) -> str:
        return "gloo"

    def visible_devices_envvar(self) -> str:
        return "CUDA_VISIBLE_DEVICES"

    def nvtx_range(self, msg: str) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def ray_resource_name(self) -> str:
        return "GPU"  # verl counts only the Ray resources named GPU and NPU

    def ray_noset_envvars(self) -> list[str]:
        return ["RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"]

    def is_ipc_supported(self) -> bool:
        return False
