"""What users subclass or decorate: task types, parameters and wiring."""

from oryxnb.tasks.base import Task
from oryxnb.tasks.cell_tasks import cell_task
from oryxnb.tasks.functions import TaskFunction, task
from oryxnb.tasks.kinds import (
    TaskAggregator,
    TaskCache,
    TaskCachePandas,
    TaskCSVGZPandas,
    TaskCSVPandas,
    TaskData,
    TaskExcelPandas,
    TaskExcelPandasSingle,
    TaskJson,
    TaskMarkdown,
    TaskPickle,
    TaskPqPandas,
)

__all__ = [
    "Task", "TaskAggregator", "TaskCSVGZPandas", "TaskCSVPandas", "TaskCache", "TaskCachePandas", "TaskData",
    "TaskExcelPandas", "TaskExcelPandasSingle", "TaskFunction", "TaskJson", "TaskMarkdown", "TaskPickle",
    "TaskPqPandas", "cell_task", "task",
]  # fmt: skip
