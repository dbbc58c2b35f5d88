"""The sections of a recipe, one module for each stage."""
