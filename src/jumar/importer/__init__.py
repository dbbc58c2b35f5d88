"""Turn a shell script that starts verl into a recipe, without running it."""
