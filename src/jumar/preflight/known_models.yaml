# The dimensions of the shipped recipes' models, from each one's config.json, so that they are checked before any
# download. Once the real file is there it is used instead, and a difference is reported.
HuggingFaceTB/SmolLM2-135M-Instruct:
  {model_type: llama, num_hidden_layers: 30, hidden_size: 576, num_attention_heads: 9, num_key_value_heads: 3,
   intermediate_size: 1536, vocab_size: 49152, max_position_embeddings: 8192, tie_word_embeddings: true}
Qwen/Qwen2.5-0.5B-Instruct:
  {model_type: qwen2, num_hidden_layers: 24, hidden_size: 896, num_attention_heads: 14, num_key_value_heads: 2,
   intermediate_size: 4864, vocab_size: 151936, max_position_embeddings: 32768, tie_word_embeddings: true}
Qwen/Qwen3-8B:
  {model_type: qwen3, num_hidden_layers: 36, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8,
   head_dim: 128, intermediate_size: 12288, vocab_size: 151936, max_position_embeddings: 40960}
Qwen/Qwen3-30B-A3B:
  {model_type: qwen3_moe, num_hidden_layers: 48, hidden_size: 2048, num_attention_heads: 32, num_key_value_heads: 4,
   head_dim: 128, intermediate_size: 6144, vocab_size: 151936, max_position_embeddings: 40960,
   num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 768}
deepseek-ai/DeepSeek-V3: &deepseek
  {model_type: deepseek_v3, num_hidden_layers: 61, hidden_size: 7168, num_attention_heads: 128,
   intermediate_size: 18432, vocab_size: 129280, max_position_embeddings: 163840,
   n_routed_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 2048, n_shared_experts: 1,
   first_k_dense_replace: 3, quantization_config: {quant_method: fp8},
   q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128, qk_rope_head_dim: 64, v_head_dim: 128}
deepseek-ai/DeepSeek-V3.2-Exp:
  {<<: *deepseek, model_type: deepseek_v32, index_n_heads: 64, index_head_dim: 128}
zai-org/GLM-5:
  {<<: *deepseek, model_type: glm_moe_dsa, num_hidden_layers: 78, hidden_size: 6144, num_attention_heads: 64,
   intermediate_size: 12288, vocab_size: 154880, max_position_embeddings: 202752, quantization_config: null,
   q_lora_rank: 2048, qk_nope_head_dim: 192, v_head_dim: 256, index_n_heads: 32, index_head_dim: 128}
# From the config of its V1.1 release.
openpangu/openPangu-Ultra-MoE-718B-model:
  {<<: *deepseek, model_type: pangu_ultra_moe, hidden_size: 7680, vocab_size: 153600, max_position_embeddings: 131072,
   quantization_config: null, sandwich_norm: true}
