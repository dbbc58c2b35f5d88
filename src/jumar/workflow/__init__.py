"""Join the stages into a graph, and hand it to Snakemake."""
