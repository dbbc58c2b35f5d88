"""Turn the last checkpoint into a folder that transformers loads."""
