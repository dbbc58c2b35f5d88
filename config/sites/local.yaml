description: This machine's processor
kind: local
device: cpu
