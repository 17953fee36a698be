"""Ordinary cells as nodes: the names that they read and bind, and saving and restoring them."""

from oryxnb.cells.reading import Reading, reading_of

__all__ = ["Reading", "reading_of"]
