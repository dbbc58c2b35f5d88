# The profile only picks the site: config/sites/ascend-host.yaml.
config: [site=ascend-host]
