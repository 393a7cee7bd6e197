"""Value-based algorithms for discrete actions. All honour action masks, and take several choices a step."""
