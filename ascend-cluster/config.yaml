# The profile only picks the site: config/sites/ascend-cluster.yaml.
config: [site=ascend-cluster]
