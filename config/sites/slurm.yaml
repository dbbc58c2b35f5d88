description: Atlas A3 hosts from Slurm
kind: slurm
slurm_options: []  # fill in, such as [--partition=npu, "--gres=npu:16", --time=7-0]
interface:  # fill in: the name that `ip -br addr` shows for the hosts' own network
device: A3
devices_per_node: 16
architecture: aarch64
