"""One HTML file with the curves and scores of a recipe."""
