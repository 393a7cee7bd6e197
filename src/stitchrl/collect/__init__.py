"""Behaviour policies and the recipes that regenerate published datasets."""
