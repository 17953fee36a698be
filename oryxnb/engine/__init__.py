"""Graphs, keys, look-up, plans and the scheduler. docs/architecture.md gives the order to read them in."""
