"""Results, each in a folder named by the fingerprint of what it was made from."""
