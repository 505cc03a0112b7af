"""Moved to `merge_kernels`."""

from montok.learning.merge_kernels import FIRST, LAST, WORDS, Limits

__all__ = ["FIRST", "LAST", "WORDS", "Limits"]
