"""verl's configuration without verl: each release's defaults, and overrides applied to them as Hydra would."""
