description: Atlas A3 nodes of a running Ray cluster, such as KubeRay's
kind: ray
ray_address:  # fill in: the dashboard's, such as http://raycluster-head-svc:8265
interface: eth0
device: A3
devices_per_node: 16  # each node must have this much of the Ray resource NPU
architecture: aarch64
