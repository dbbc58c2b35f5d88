"""`jumar gc`: find what nothing needs, say what it would free, and remove it."""
