# Lines that show a run going on. An error before them did not end it.
progress:
  - 'step:\d+ - '                                    # verl
  - 'Training from scratch|Setting global step to|Initial validation metrics'
  - ' iteration +\d+/ *\d+ \|'                       # Megatron, MindSpeed
  - '\{''loss'': '                                   # transformers
  - '"POST /[a-z0-9/_]+ HTTP/1\.1" 200'              # vLLM, SGLang
  - 'Application startup complete'
  - 'The server is fired up'

# A match is quoted, not meant, if its line has one of these before the match ends.
quoted:
  - 'Possible (?:Causes?|Reason):|Solution:'         # CANN's advice
  - '(?:^|[\])])\s*[1-9]\. ?[A-Za-z]'                # and its numbered lists
  - '(?:^|[\])]:?) {2,}(?:raise|assert|except|if|return|print|logger\.\w+|f?["''])[ (\w]'  # source in a traceback
  - '(?:^|\) )\++ \w'                                # the shell's -x
  - '(?:^|\) )\s*\{?''[\w.]+'': '                    # printed settings
  - 'with overrides: \[.'
  - '["''](?:prompt|response|input|output|content|text|completion|question|answer|stderr|stdout)s?["'']: ?["''\[]'
  - '(?i:\b(?:prompt|response|completion|generated text|model output|output_text)(?:_str)?[:=] ?\S)'
  - '\[ground_truth\]|<think>|<\|im_start\|>'

# A traceback ended nothing if it, or the line above it, has one of these.
caught:
  - 'Exception ignored|--- Logging error ---'
  - 'Failed to detect NPU type|in get_current_node_accelerator_type'  # Ray only labels the node with it

# File names. Ray's services log errors in healthy runs, and more of them when they are stopped.
service_logs:
  - '^(?:raylet|gcs_server|dashboard|monitor|log_monitor|runtime_env|agent-|python-core-|event_|io-worker-)'
  - '^(?:ray_client_server|ray_process_exit|debug_state|export_event)'

# File names that are passed over in a folder.
not_logs:
  - '^\.|^events\.out\.tfevents'
  - '\.(?:ya?ml|jsonl?|toml|py|pyc|sh|md|html|csv|parquet|arrow|pt|pth|bin|safetensors|distcp|so|o|png|pkl|npy|db)$'
  - '^(?:merges|vocab)\.txt$'
