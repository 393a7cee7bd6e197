"""What a published name stands for: its file, its environment and its reference scores. Nothing here imports JAX."""
