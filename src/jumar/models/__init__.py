"""Get a model from a hub or a folder, and derive variants that leave the download as it is."""
