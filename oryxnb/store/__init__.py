"""Outputs, their formats, and the records of the runs that made them. docs/store.md has the format."""

from oryxnb.store.location import default_root
from oryxnb.store.records import RunRecord
from oryxnb.store.target import Target

__all__ = ["RunRecord", "Target", "default_root"]
