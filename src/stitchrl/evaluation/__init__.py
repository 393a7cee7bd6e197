"""Batched rollouts and scoring protocols. Nothing here imports JAX."""
