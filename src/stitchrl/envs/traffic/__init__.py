"""Flow's ring and merge (Wu et al. 2017, arXiv:1710.05465), on SUMO."""
