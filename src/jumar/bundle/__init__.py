"""A copy of the project that holds everything a recipe would download."""
