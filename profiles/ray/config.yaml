# The profile only picks the site: config/sites/ray.yaml.
config: [site=ray]
