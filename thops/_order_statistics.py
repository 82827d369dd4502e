"""Pickles name a class by its module, and older ones name this."""

from thops._ops.mode import ModeCounts

__all__ = ["ModeCounts"]
