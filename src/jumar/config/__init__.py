"""Recipes say what, sites say where, stacks say with what."""
