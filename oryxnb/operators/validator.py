"""The operator that holds records to a schema."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from oryxnb.errors import import_extra
from oryxnb.operators.base import BaseOperator
from oryxnb.operators.errors import FlowError, InvalidRecordError, RejectedRows, brief
from oryxnb.operators.field_schema import compile_fields
from oryxnb.operators.records import Context, Record, as_record, frame_records, is_frame, json_value

Check = Callable[[Record], str]

# A JSON Schema with none of these accepts every record, so it is a mistake for one.
_JSON_SCHEMA_WORDS = {
    *("$schema", "$ref", "type", "properties", "required", "patternProperties", "additionalProperties"),
    *("allOf", "anyOf", "oneOf", "not", "if", "dependentRequired", "minProperties", "propertyNames"),
}


class ValidatorOperator(BaseOperator):
    """Passes on, unchanged, the records that fit `schema`. Any other fails, naming the field and the value.

    schema: a list of fields as in mabel, a JSON Schema, either as JSON text or a file, or a pydantic model.
    """

    _oryx_reads_only = True

    def __init__(self, schema: Any, **options: Any) -> None:
        super().__init__(**options)
        self.schema = schema
        self.on_start()  # a faulty schema is refused at once

    def on_start(self) -> None:
        self._oryx_check = _compile(self.schema)

    def execute(self, data: Any, context: Context) -> Any:
        check = self._oryx_check
        if type(data) is dict:
            faults = check(data)
        elif is_frame(data):
            self._check_frame(data)
            faults = ""
        else:
            faults = check(as_record(data))
        if faults:
            raise InvalidRecordError(faults.strip())
        return data, context

    def _check_frame(self, frame: Any) -> None:
        verdicts = [(record, self._oryx_check(record)) for record in frame_records(frame)]
        if rejected := [
            (record, InvalidRecordError(faults.strip())) for record, faults in verdicts if faults
        ]:
            raise RejectedRows(frame.loc[[not faults for _, faults in verdicts]].copy(), rejected)

    def _describe(self) -> str:
        return getattr(self.schema, "__name__", "")


def _compile(schema: Any) -> Check:
    if isinstance(schema, (str, os.PathLike)):
        is_text = isinstance(schema, str) and schema.lstrip().startswith(("{", "["))
        try:
            schema = json.loads(str(schema) if is_text else Path(schema).read_bytes())
        except (OSError, ValueError) as error:
            raise FlowError(f"Can't read the schema {brief(schema)}: {error}.") from None
    if hasattr(schema, "model_validate"):
        return _compile_model(schema)
    if isinstance(schema, Mapping) and "fields" in schema:
        return compile_fields(schema["fields"])
    if isinstance(schema, (list, tuple)):
        return compile_fields(schema)
    if isinstance(schema, Mapping) and _JSON_SCHEMA_WORDS & schema.keys():
        return _compile_json_schema(dict(schema))
    raise FlowError(
        f"{brief(schema)} is not a schema. Give a list of fields, such as "
        "[{'name': 'id', 'type': 'numeric'}], a JSON Schema, or a pydantic model."
    )


def _fault(path: Iterable[Any], value: Any, cause: str, missing: bool = False) -> str:
    field = ".".join(map(str, path))
    if missing:
        return f"{field!r} is missing. "
    return f"{field!r} is {brief(value)}: {cause}. " if field else f"{cause}. "


def _compile_model(model: Any) -> Check:
    pydantic = import_extra("pydantic", "validate", "Validating with a model")

    def faults(record: Record) -> str:
        try:
            model.model_validate(record)
        except pydantic.ValidationError as error:
            return "".join(
                _fault(e["loc"], e["input"], e["msg"], e["type"] == "missing") for e in error.errors()
            )
        return ""

    return faults


def _compile_json_schema(schema: dict[str, Any]) -> Check:
    library = import_extra("jsonschema_rs", "validate", "Validating with a JSON Schema")

    def refuse_to_fetch(uri: str) -> None:
        raise ValueError("schemas are not fetched. Put it under $defs")

    try:
        validator = library.validator_for(schema, validate_formats=True, retriever=refuse_to_fetch)
    except Exception as error:  # the library's classes for this differ between its versions
        raise FlowError(f"The JSON Schema is not valid: {str(error).splitlines()[0]}") from None

    def faults(record: Record) -> str:
        try:
            if validator.is_valid(record):
                return ""
        except ValueError:  # a date or a NumPy value: judged below, as it would be written
            pass
        errors = validator.iter_errors(json_value(record))
        return "".join(_fault(error.instance_path, error.instance, error.message) for error in errors)

    return faults
