description: Stock verl, Ray and transformers on CPU
accelerator: cpu
python: ">=3.11,<3.13"  # verl 0.9.1 stops at 3.12
lock: cpu.lock
packages:
  - torch==2.13.0+cpu
  - verl==0.9.1
  - transformers[serving]
  # verl's trainer imports these two, but asks for them only in its extras.
  - TransferQueue>=0.1.10
  - cachetools
  - math-verify  # the default reward for your own data
imports: [torch, ray, verl.trainer.main_ppo]
verl: "0.9.1"
server: transformers

variables:
  VERL_USE_EXTERNAL_MODULES: jumar.runtime.verl_cpu
  VERL_PLATFORM: cpu
  # Every step needs the same memory again. Keep it, in one heap of huge pages, so that the kernel need not clear it anew.
  GLIBC_TUNABLES: glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x100000000:glibc.malloc.arena_max=1:glibc.malloc.hugetlb=1
  # An idle thread of torch spins for milliseconds by default, which makes a step five times as long on a busy host.
  GOMP_SPINCOUNT: "5000"

overrides:
  trainer.device: cpu
  ray_kwargs.ray_init.runtime_env.py_executable: $JUMAR_WORKER_PYTHON  # forks workers that have torch loaded
  data.dataloader_num_workers: 0
  actor_rollout_ref.model.external_lib: jumar.runtime.verl_cpu.engine
  +actor_rollout_ref.model.override_config.attn_implementation: sdpa
  actor_rollout_ref.model.use_remove_padding: false
  actor_rollout_ref.actor.strategy: fsdp2
  actor_rollout_ref.actor.fsdp_config.use_torch_compile: false
  actor_rollout_ref.ref.fsdp_config.use_torch_compile: false
  actor_rollout_ref.rollout.name: transformers
  actor_rollout_ref.rollout.tensor_model_parallel_size: 1
  # Each of these helpers is a process that holds its own copy of torch.
  actor_rollout_ref.rollout.agent.num_workers: 1
  reward.num_workers: 1
  transfer_queue.backend.SimpleStorage.num_data_storage_units: 1
