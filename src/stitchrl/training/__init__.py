"""The compiled loop, checkpoints and run folders."""
