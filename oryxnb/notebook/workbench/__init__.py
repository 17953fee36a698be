"""The live graph: its widget, inspector and controls."""
