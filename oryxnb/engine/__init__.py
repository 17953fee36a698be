"""Plans, the scheduler and workflows. docs/architecture.md shows how they fit."""

from oryxnb.engine import cells, events
from oryxnb.engine.multi import WorkflowMulti
from oryxnb.engine.targets import debug_values, notebook_tasks
from oryxnb.engine.workflow import Workflow

__all__ = ["Workflow", "WorkflowMulti", "cells", "debug_values", "events", "notebook_tasks"]
