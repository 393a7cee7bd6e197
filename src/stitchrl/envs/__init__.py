"""Batched simulators. Importing this registers them with Gymnasium, and loads no simulator and no JAX."""

from .registry import register

register()
