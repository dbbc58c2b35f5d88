description: Atlas A3 pods that each start `jumar node`, on ModelArts or Kubernetes
kind: pods
interface: eth0
device: A3
devices_per_node: 16
architecture: aarch64
