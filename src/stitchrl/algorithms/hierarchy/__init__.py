"""Algorithms that find their own skills."""
