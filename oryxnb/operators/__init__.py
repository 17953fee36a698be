"""Record pipelines: operators linked with `>>`, and the readers and writers at their ends."""

from __future__ import annotations

from oryxnb.operators.base import BaseOperator, EndOperator
from oryxnb.operators.builtin import FilterOperator, NoOpOperator, ToFrames, ToRecords, operator
from oryxnb.operators.errors import FlowError, InvalidRecordError, OperatorError, ReadError, WriteError
from oryxnb.operators.file_writers import CsvWriter, JsonLinesWriter, ParquetWriter
from oryxnb.operators.flow import Flow
from oryxnb.operators.folders import list_files, read_folder
from oryxnb.operators.readers import read_csv, read_jsonl, read_parquet, read_table
from oryxnb.operators.sql_writer import SqlWriter
from oryxnb.operators.task import FlowTask
from oryxnb.operators.validator import ValidatorOperator
from oryxnb.operators.writer import FrameCollector

__all__ = [
    "BaseOperator",
    "CsvWriter",
    "EndOperator",
    "FilterOperator",
    "Flow",
    "FlowError",
    "FlowTask",
    "FrameCollector",
    "InvalidRecordError",
    "JsonLinesWriter",
    "NoOpOperator",
    "OperatorError",
    "ParquetWriter",
    "ReadError",
    "SqlWriter",
    "ToFrames",
    "ToRecords",
    "ValidatorOperator",
    "WriteError",
    "list_files",
    "operator",
    "read_csv",
    "read_folder",
    "read_jsonl",
    "read_parquet",
    "read_table",
]
