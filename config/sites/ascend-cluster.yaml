description: Atlas A3 hosts reached with ssh
kind: ssh
hosts: []  # fill in, such as ["npu[01-32]"]; `ssh HOST` must work without a prompt
interface:  # fill in: the name that `ip -br addr` shows for the hosts' own network
device: A3
devices_per_node: 16
architecture: aarch64
results: results  # every host must see this folder under the same path
