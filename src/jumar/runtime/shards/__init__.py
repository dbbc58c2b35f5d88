"""Write one safetensors shard from its order. The controller and the hosts run this same code."""
