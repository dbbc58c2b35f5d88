# The profile only picks the site: config/sites/slurm.yaml.
config: [site=slurm]
