"""Checkpoint conversion without torch: W8A8 in ModelSlim's format, and block FP8 to BF16."""
