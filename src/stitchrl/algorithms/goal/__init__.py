"""OGBench's goal-conditioned agents (Park et al. 2025, arXiv:2410.20092), with its defaults.

As in its code, every loss of an update sees the weights from before that update, and so do the target networks.
"""
