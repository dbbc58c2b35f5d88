"""Fetch and patch sources, build environments, and make the commands that run inside them."""
