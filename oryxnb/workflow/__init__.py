"""What users call: workflows, and their reasons, history and upkeep."""

from oryxnb.workflow.multi import WorkflowMulti
from oryxnb.workflow.naming import debug_values, notebook_tasks
from oryxnb.workflow.workflow import Workflow

__all__ = ["Workflow", "WorkflowMulti", "debug_values", "notebook_tasks"]
