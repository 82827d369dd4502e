"""Pickles name a class by its module, and older ones name this."""

from thops._ops.fusion import Fused

__all__ = ["Fused"]
