"""Run verl on Ray, with checkpoints that a rerun continues from."""
