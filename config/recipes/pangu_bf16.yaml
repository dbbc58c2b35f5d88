# The deployment of the openPangu vllm-ascend guide. docs/departures.md lists what differs.
description: openPangu-Ultra-MoE-718B served in BF16 on 64 devices
stack: ascend-pangu

model:
  hub: openpangu/openPangu-Ultra-MoE-718B-model
  trust_remote_code: true  # its config and tokenizer classes come with the weights

serve:
  nodes: 8
  devices_per_node: 8
  replicas_per_node: 4  # the guide also allows 1 and 2
  arguments:
    seed: 1024
    enable-expert-parallel: true
    max-num-seqs: 8
    max-model-len: 32768
    max-num-batched-tokens: 4096
    no-enable-prefix-caching: true
    gpu-memory-utilization: 0.9
    additional-config:
      ascend_scheduler_config: {enabled: true}
      torchair_graph_config: {enabled: true}
  variables:
    OMP_PROC_BIND: false
    OMP_NUM_THREADS: 100
    VLLM_USE_V1: 1
    HCCL_BUFFSIZE: 1024
    VLLM_ENABLE_FUSED_EXPERTS_ALLGATHER_EP: 1
    VLLM_ASCEND_ENABLE_TOP_N_SIGMA: 1
    PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
  request:
    max_tokens: 512
    temperature: 0.7
    top_p: 1.0
    top_k: -1
    vllm_xargs: {top_n_sigma: 0.05}
