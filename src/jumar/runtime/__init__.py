"""Code that runs inside a stack or on a bare host. It imports nothing else of Jumar, and suits Python 3.10."""
