"""Algorithms that can learn in an environment with no dataset."""
