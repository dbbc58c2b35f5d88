"""The reward function that training and evaluation share."""
