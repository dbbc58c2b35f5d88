"""Turn a checkpoint into a folder that transformers loads."""
