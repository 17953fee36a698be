"""Outputs, their formats, and the records of the runs that made them. docs/store.md has the format."""

from oryxnb.store.location import default_root
from oryxnb.store.records import Record
from oryxnb.store.target import Target

__all__ = ["Record", "Target", "default_root"]
