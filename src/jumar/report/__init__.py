"""What runs have shown, as one HTML page and as tables. Nothing here reads anything but stored results."""
