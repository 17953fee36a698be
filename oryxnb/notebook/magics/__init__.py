"""The `%oryx` commands that need IPython, and their completion."""
