"""Start an OpenAI-compatible server for a model, and check its answers."""
