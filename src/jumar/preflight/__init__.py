"""Know before a run starts whether it can work: verl's and Megatron's rules, memory, data, and layouts that fit."""
