# The profile only picks the site: config/sites/pods.yaml.
config: [site=pods]
