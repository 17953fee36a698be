"""Digests of code, values and files: everything that decides whether a result still stands."""
