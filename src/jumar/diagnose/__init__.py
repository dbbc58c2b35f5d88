"""Find the first real error in a run's logs, and say what to do about it."""
