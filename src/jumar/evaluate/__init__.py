"""Score a model on held-out rows, through its server."""
