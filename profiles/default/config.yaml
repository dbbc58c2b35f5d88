# Snakemake reads this beside any profile that is named.
cores: all
resources: [devices=1]  # one job at a time holds the devices
scheduler: greedy
# The store has its own locks, which a killed process cannot leave behind, and its manifests are whole or absent.
nolock: true
ignore-incomplete: true
# Fingerprints decide what reruns. Every input is marked ancient, so this trigger never fires.
rerun-triggers: [mtime]
