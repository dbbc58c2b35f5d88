description: This machine's NPUs
kind: local
device: A3  # or A2
