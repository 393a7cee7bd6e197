"""Algorithms for data with rewards, with CORL's defaults (Tarasov et al. 2022, arXiv:2210.07105)."""
