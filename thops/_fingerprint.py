"""Pickles name a class by its module, and older ones name this."""

from thops._fingerprints import Difference

__all__ = ["Difference"]
