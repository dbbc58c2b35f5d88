"""Each family of messages, in the wording of the program that prints it, among the echoes that follow any failure."""

import pytest

from jumar.diagnose.catalog import Weight, catalog

STEP = "(TaskRunner pid=11) step:7 - actor/grad_norm:0.31 - critic/rewards/mean:0.5\n"
ECHOES = """\
(WorkerDict pid=31, ip=192.0.2.3) RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.2]:1
Error executing job with overrides: ['data.truncation=error']
ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.
"""
RETRY, STOP = True, False
MESSAGES = {
    ("device_fault", RETRY): [
        "RuntimeError: HBM MULTI BIT ECC ERROR.",
        "RuntimeError: UCE ERROR.",
        "[W301 10:00:00.1 NPUStream.cpp:5] Warning: NPU warning, error code is 507035[Error]:",
        "[ERROR] RUNTIME(5,python):2026-03-01-10:00:00.001.002 [api.cc:3] sync failed, ErrCode=507010",
        "RuntimeError: NPU function error: c10_npu::SetDevice(device_id_), error code is 507033",
        "wait for compute device to finish failed, runtime result = 507014",
        "NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus.",
    ],
    ("device_oom", STOP): [
        "torch.OutOfMemoryError: NPU out of memory. Tried to allocate 2.00 GiB",
        "Resource_Error_Insufficient_Device_Memory(EI0011): Failed to allocate 419430400 bytes of NPU memory.",
        "ValueError: No available memory for the cache blocks.",
        "ValueError: Free memory on device (20.1/61.0 GiB) on startup is less than desired GPU memory utilization",
        "alloc device memory failed, runtime result = 207001",
    ],
    ("host_oom", STOP): [
        "Mar  1 10:00:00 npu7 kernel: Memory cgroup out of memory: Killed process 77 (ray::WorkerDict)",
        "slurmstepd: error: Detected 1 oom_kill event in StepId=5.0.",
        "RuntimeError: [enforce fail at alloc_cpu.cpp:117] DefaultCPUAllocator: can't allocate memory",
        "RuntimeError: unable to write to file </torch_5_6_7>: No space left on device (28)",
    ],
    ("disk", STOP): [
        "OSError: [Errno 122] Disk quota exceeded",
        "RuntimeError: [enforce fail at inline_container.cc:668] . unexpected pos 640 vs 534",
        "OSError: [Errno 30] Read-only file system: '/out'",
    ],
    ("disk", RETRY): ["OSError: [Errno 116] Stale file handle"],
    ("port_in_use", RETRY): [
        "zmq.error.ZMQError: Address already in use (addr='tcp://192.0.2.2:5555')",
        "EJ0001: [PID: 5] Failed to initialize the HCCP process.",
    ],
    ("port_in_use", STOP): ["Communication_Error_Bind_IP_Port(EI0020): Failed to enable listening for the NPU"],
    ("network", RETRY): [
        "RuntimeError: HCCS LINK ERROR",
        "Execution_Error_UB_CQE(EI0018): An error CQE occurred during operator execution.",
        "EI0009: [PID: 5] Transport init error. Reason: [Create][DestLink]Create Dest error!",
        "npu1:5:9 [0] NCCL WARN NET/IB : Got completion from peer 192.0.2.9 with error 12",
    ],
    ("network", STOP): [
        "[ERROR] HCCP(5,python):2026-03-01-10:00:00.001.002 [ra_host.c:5] ra rdev init failed, ret(-67)",
        "RuntimeError: [enforce fail at gloo/transport/tcp/device.cc:83] Unable to find address for: eth9",
        "RuntimeError: Gloo connectFullMesh failed with timed out connecting, remote=[127.0.1.1]:9",
        "Config_Error(EI0016): Value 1 for config tls is invalid. Expected value: 0.",
        "OSError: We couldn't connect to 'https://hub.example' to load the files",
    ],
    ("collective_timeout", RETRY): [
        "Communication_Error_Timeout(EI0002): A timeout occurs when the Notify register waits for execution.",
        "Communication_Error_Ranktable_Detect(EI0015): Failed to collect cluster information",
        "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 600000ms for recv operation",
        "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 7/8 clients joined.",
    ],
    ("ray_cluster", RETRY): [
        "ray.exceptions.LocalRayletDiedError: The task's local raylet died.",
        "[2026-03-01 10:00:00,000 C 5 5] rpc_client.h:2: Failed to connect to GCS within 60 seconds.",
        "[2026-03-01 10:00:00,000 C 5 5] task_receiver.cc:219: Check failed: objects_valid",
        "worker_pool.cc:6: Some workers of the worker process(6) have not registered within the timeout.",
        "",
    ],
    ("ray_cluster", STOP): ["ValueError: Total available GPUs 0 is less than total desired GPUs 8"],
    ("version_mismatch", STOP): [
        "ImportError: libtorch_npu.so: undefined symbol: _ZN3c105ErrorC2E",
        "ModuleNotFoundError: No module named 'vllm.worker'",
        "TypeError: Scheduler.__init__() got an unexpected keyword argument 'block_size'",
        "KeyError: 'visual.blocks.3.attn.qkv.weight'",
        "Package_Error_Incorrect_HCCL_Version(EI0008): The Toolkit versions are inconsistent.",
        "EC0010: Failed to import Python module [AttributeError: `np.float_` was removed in the NumPy 2.0 release.]",
    ],
    ("missing_environment", STOP): [
        "OSError: libatb.so: cannot open shared object file: No such file or directory",
        "ModuleNotFoundError: No module named 'mindspeed'",
        "RuntimeError: Failed to infer device type",
        "RuntimeError: SetPrecisionMode: NPU function error: AclSetCompileopt(), error code is 500001",
    ],
    ("parallel_layout", STOP): [
        "AssertionError: num_layers should be divisible by pipeline_model_parallel_size",
        "ValueError: num_query_groups (4) must be a multiple of tensor_model_parallel_size (8).",
    ],
    ("config", STOP): [
        "Could not override 'trainer.nodes'.",
        "AssertionError: real_train_batch_size (10) must be divisible by minimal possible batch size (8)",
        "ValueError: User-specified max_model_len (99999) is greater than the derived max_model_len",
        "EZ9999: HCCL_BUFFSIZE is too SMALL, maxBs = 256",
        "Insufficient_Stream_Resources(EL0009): The stream resources are insufficient.",
        "AssertionError: Expandable segments are not compatible with memory pool.",
        "Invalid_Argument(EI0005): The parameters of operator AllReduce are inconsistent between ranks",
        "OSError: [Errno 24] Too many open files",
        "FileNotFoundError: Custom module file not found: module_path='/r.py'",
        "ValueError: FRACTAL_NZ mode is enabled. Please set VLLM_ASCEND_ENABLE_NZ=0.",
    ],
    ("data", STOP): [
        "RuntimeError: Prompt length 900 is longer than 512.",
        "ValueError: The decoder prompt (length 900) is longer than the maximum model length of 512.",
        "NotImplementedError: Reward function is not implemented for data_source='mine'",
        "AssertionError: Train dataloader is empty!",
        "FileNotFoundError: Unable to find '/data/train.parquet'",
    ],
    ("checkpoint", STOP): [
        "RuntimeError: PytorchStreamReader failed reading zip archive: failed finding central directory",
        "FileNotFoundError: [Errno 2] No such file or directory: '/c/global_step_5/actor/optim_world_size_8_rank_0.pt'",
        "RuntimeError: Error(s) in loading state_dict for Qwen3ForCausalLM:",
    ],
    ("unsupported_op", STOP): [
        "RuntimeError: aclnnFoo or aclnnFooGetWorkspaceSize not in libopapi.so, or libopapi.so not found.",
        "[ERROR] 2026-03-01-10:00:00 (PID:5, Device:0, RankID:0) ERR01007 OPS feature not supported",
        "NotImplementedError: FP64 rejection sampling is not supported on NPU.",
    ],
    ("numerics", STOP): ["RuntimeError: probability tensor contains either `inf`, `nan` or element < 0"],
    ("unknown", STOP): ["ZeroDivisionError: division by zero", "mine.FrobnicationError: the widget is bent"],
    ("unknown", RETRY): ["Fatal Python error: Segmentation fault"],
}


@pytest.mark.parametrize(
    ("kind", "retry", "message"), [(*verdict, message) for verdict, each in MESSAGES.items() for message in each]
)
def test_a_message_is_found_among_its_echoes(diagnosed, kind, retry, message):
    found = diagnosed(f"{STEP}\x1b[36m(WorkerDict pid=21, ip=192.0.2.2)\x1b[0m {message}\n{ECHOES}")
    assert (found.kind, found.retry_helps) == (kind, retry)
    if message:
        first = found.evidence[0]
        assert (first.line_number, first.host, first.echo) == (2, "192.0.2.2", False)
        assert first.text.endswith(message)


@pytest.mark.parametrize(
    ("frame", "kind"),
    [
        ('"/verl/trainer/ppo/reward.py", line 4, in _call_with_kwargs', "config"),
        ('"/verl/utils/config.py", line 4, in validate_config', "config"),
        ('"/verl/utils/dataset/rl_dataset.py", line 4, in __getitem__', "data"),
        ('"/megatron/training/checkpointing.py", line 4, in load_checkpoint', "checkpoint"),
        ('"/verl/trainer/main_ppo.py", line 4, in run', "unknown"),
    ],
)
def test_an_unknown_exception_is_placed_by_its_frames(diagnosed, frame, kind):
    frames = f'  File {frame}\n    go()\n  File "/mine.py", line 2, in parse\n    x[3]\n'
    found = diagnosed(f"{ECHOES}Traceback (most recent call last):\n{frames}IndexError: out of range\n")
    assert (found.kind, found.retry_helps, found.evidence[0].text) == (kind, False, "IndexError: out of range")


@pytest.mark.parametrize(
    "line",
    [
        "ERROR 03-01 10:00:00 [core.py:5] the widget is bent",
        "[rank0]:[E301 10:00:00.716153860 compiler_depend.ts:418] setup failed!",
        "RuntimeError: Engine core initialization failed. See root cause above.",
        "EZ9999: Inner Error!",
    ],
)
def test_an_error_that_explains_nothing_is_unknown_not_healthy(diagnosed, line):
    assert diagnosed(STEP + line).kind == "unknown"


def test_only_hardware_and_links_condemn_a_host():
    condemning = [each for each in catalog().signatures if each.bad_host]
    assert {each.kind for each in condemning} == {"device_fault", "network"}
    assert {each.weight for each in condemning} == {Weight.CAUSE}
