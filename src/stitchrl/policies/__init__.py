"""Policies. The interface and the adapter for plain callables need no JAX."""

from .base import Memory, Policy, View, make_keys

__all__ = ["Memory", "Policy", "View", "make_keys"]
