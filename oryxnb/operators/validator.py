"""The operator that holds records to a schema."""

from __future__ import annotations

import copy
import dataclasses
import decimal
import enum
import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from oryxnb.basics import is_frame
from oryxnb.errors import import_extra
from oryxnb.operators.base import BaseOperator
from oryxnb.operators.errors import NO_RECORD, FlowError, InvalidRecordError, RejectedRows, brief
from oryxnb.operators.field_schema import compile_fields
from oryxnb.operators.readers import STRAY, Meanings
from oryxnb.operators.records import (
    IMMUTABLE,
    Context,
    Record,
    as_record,
    flat_frame,
    json_value,
    python_value,
    to_frame,
)

Check = Callable[[Record], Record]  # gives the fields that it converted, or raises InvalidRecordError

# A JSON Schema with none of these accepts every record, so it is a mistake for one.
_JSON_SCHEMA_WORDS = {
    *("$schema", "$ref", "type", "properties", "required", "patternProperties", "additionalProperties"),
    *("allOf", "anyOf", "oneOf", "not", "if", "dependentRequired", "minProperties", "propertyNames"),
}


class ValidatorOperator(BaseOperator):
    """Passes on the records that fit `schema`, with values of its types: "66.77" becomes 66.77 in a number.

    Any other record fails, naming the field and the value.

    schema: a list of fields as in mabel, a JSON Schema, either as JSON text or a file, or a pydantic model.
    """

    _oryx_reads_only = True

    def __init__(self, schema: Any, **options: Any) -> None:
        super().__init__(**options)
        self.schema = schema
        self.on_start()  # a faulty schema is refused at once

    def on_start(self) -> None:
        self._oryx_schema = _loaded(self.schema)
        self._oryx_check = _compile(self._oryx_schema)

    def text_fields(self) -> set[str]:
        """Those that the schema wants as text, or empty."""
        schema = self._oryx_schema
        if hasattr(schema, "model_fields"):
            fields = schema.model_fields.items()
            return {each.alias or name for name, each in fields if _is_text(each.annotation)}
        if isinstance(schema, Mapping) and "fields" not in schema:
            declared = schema.get("properties", {})
        else:
            listed = schema["fields"] if isinstance(schema, Mapping) else schema
            declared = {each["name"]: each for each in listed}
        return {name for name, each in declared.items() if isinstance(each, Mapping) and _wants_text(each)}

    def read_as(self, meanings: Meanings) -> None:
        """For one run. A stray word leaves a column as text, and its `1.250` may still mean 1250."""
        check = self._oryx_check

        def check_as_meant(record: Record) -> Record:
            if not meanings:
                return check(record)
            meant: Record = {}
            while True:  # a model that refuses one field does not say which others it converts
                try:
                    converted = check(record | meant)
                    if not (more := _meanings_of(record, converted.keys() - meant.keys(), meanings)):
                        break
                except InvalidRecordError as error:
                    if not (more := _meanings_of(record, {*error.fields} - meant.keys(), meanings)):
                        raise
                meant |= more
            for name, value in converted.items():
                text = record.get(name)
                is_stray = type(text) is str and meanings.get(name, {}).get(text) is STRAY
                if is_stray and isinstance(value, (int, float, decimal.Decimal)):
                    raise InvalidRecordError(
                        f"{name!r} is {brief(text, name)}, but other numbers in its column are written "
                        "another way. Mend the cell or, for a decimal mark, pass decimal= to the reader.",
                        [name],
                    )
            meanings.used.update(meant)
            return meant | converted

        self._oryx_check = check_as_meant

    def execute(self, data: Any, context: Context) -> Any:
        check = self._oryx_check
        if type(data) is dict:
            converted = check(data)
            return (data | converted if converted else data), context
        if is_frame(data):
            return self._checked_frame(data), context
        if data is None:
            raise InvalidRecordError(NO_RECORD)
        converted = check(as_record(data))
        return (_with_fields(data, converted) if converted else data), context

    def _checked_frame(self, frame: Any) -> Any:
        fitting, records, rejected = [], [], []
        names: dict[Any, Any] = {}
        for row, record in enumerate(self._oryx_omissions.records(frame)):
            try:
                converted = self._oryx_check(record)
            except InvalidRecordError as error:
                rejected.append((row, record, error.with_traceback(None)))
            else:
                fitting.append(row)
                records.append(record | converted)
                names |= converted
        if rejected or names:
            frame = frame if names.keys() <= set(frame.columns) else flat_frame(frame)
            frame = self._oryx_omissions.rows_of(frame, fitting)
            for name in names:
                frame[name] = to_frame([{name: record.get(name)} for record in records])[name].array
            self._oryx_omissions.note_numbers(frame, records)
        if rejected:
            raise RejectedRows(frame, rejected)
        return frame

    def _describe(self) -> str:
        return getattr(self.schema, "__name__", "")


def _wants_text(field: Mapping[str, Any]) -> bool:
    """Of an entry in a list of fields, or of a JSON Schema's property."""
    given = field.get("type", "enum")
    kinds = ({given} if isinstance(given, str) else set(given)) - {"nullable", "null"}
    symbols = field.get("symbols") or field.get("enum") or [field.get("const")]
    are_text = set(map(type, symbols)) - {NoneType} == {str}
    return {"string" if kind == "enum" and are_text else kind for kind in kinds} == {"string"}


def _is_text(annotation: Any) -> bool:
    """Of a model's field, or of one of the values that it allows."""
    if get_origin(annotation) in (Literal, Union, UnionType):
        return all(_is_text(each) for each in get_args(annotation) if each not in (None, NoneType))
    if isinstance(annotation, enum.EnumType):
        members: Mapping[str, enum.Enum] = annotation.__members__
        return all(isinstance(each.value, str) for each in members.values())
    return annotation is str or isinstance(annotation, str)


def _meanings_of(record: Record, names: Iterable[Any], meanings: Meanings) -> Record:
    texts = {name: text for name in names if type(text := record.get(name)) is str}
    found = {name: meanings.get(name, {}).get(text, STRAY) for name, text in texts.items()}
    return {name: value for name, value in found.items() if value is not STRAY}


def _with_fields(data: Any, fields: Record) -> Any:
    """A record of the same class, for each class that `as_record` takes."""
    if hasattr(data, "model_copy"):
        return data.model_copy(update=fields)
    if hasattr(data, "_replace"):
        return data._replace(**fields)
    if dataclasses.is_dataclass(data):
        twin = copy.copy(data)
        for name, value in fields.items():
            object.__setattr__(twin, name, value)  # it may be frozen
        return twin
    return {**data, **fields} if isinstance(data, Mapping) else fields["value"]


def _loaded(schema: Any) -> Any:
    if isinstance(schema, (str, os.PathLike)):
        is_text = isinstance(schema, str) and schema.lstrip().startswith(("{", "["))
        try:
            schema = json.loads(str(schema) if is_text else Path(schema).read_bytes())
        except (OSError, ValueError) as error:
            raise FlowError(f"Can't read the schema {brief(schema)}: {error}.") from None
    return schema


def _compile(schema: Any) -> Check:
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
    return f"{field!r} is {brief(value, field)}: {cause}. " if field else f"{cause}. "


def _compile_model(model: Any) -> Check:
    pydantic = import_extra("pydantic", "validate", "Validating with a model")

    def check(record: Record) -> Record:
        try:
            validated = _as_validated(record, model.model_validate(_with_none_for_gaps(record)))
        except pydantic.ValidationError as error:
            faults = (_fault(e["loc"], e["input"], e["msg"], e["type"] == "missing") for e in error.errors())
            raise InvalidRecordError(
                "".join(faults).strip(), [at for e in error.errors() for at in e["loc"][:1]]
            ) from None
        return {name: value for name, value in validated.items() if value is not record[name]}

    return check


def _with_none_for_gaps(value: Any) -> Any:
    """NaN means missing, as it does in a frame. A model would take it for a number, or spell it as 'nan'."""
    kind = type(value)
    if kind is dict:
        return {
            key: item if type(item) in (str, int) else _with_none_for_gaps(item)
            for key, item in value.items()
        }
    if kind is list or kind is tuple:
        return kind(map(_with_none_for_gaps, value))
    return None if not getattr(value, "ndim", 0) and python_value(value) is None else value


def _as_validated(given: Any, made: Any) -> Any:
    """`given`, with the plain values that a model made of it. It gains no field and loses none."""
    made = made.value if isinstance(made, enum.Enum) else made
    if type(made) in IMMUTABLE:
        return made
    if isinstance(given, dict) and hasattr(type(made), "model_fields"):
        made = {
            key: getattr(made, name)
            for name, field in type(made).model_fields.items()
            for key in getattr(field.validation_alias, "choices", [field.validation_alias or name])
            if isinstance(key, str)
        }
    if isinstance(given, dict) and isinstance(made, dict):
        return {key: _as_validated(item, made[key]) if key in made else item for key, item in given.items()}
    if isinstance(given, (list, tuple)) and isinstance(made, (list, tuple)) and len(given) == len(made):
        return list(map(_as_validated, given, made))
    return given


def _compile_json_schema(schema: dict[str, Any]) -> Check:
    library = import_extra("jsonschema_rs", "validate", "Validating with a JSON Schema")

    def refuse_to_fetch(uri: str) -> None:
        raise ValueError("schemas are not fetched. Put it under $defs")

    try:
        validator = library.validator_for(schema, validate_formats=True, retriever=refuse_to_fetch)
    except Exception as error:  # the library's classes for this differ between its versions
        raise FlowError(f"The JSON Schema is not valid: {str(error).splitlines()[0]}") from None

    def check(record: Record) -> Record:
        with suppress(ValueError):  # a date or a NumPy value: judged below, as it would be written
            if validator.is_valid(record):
                return {}
        try:
            errors = list(validator.iter_errors(json_value(record)))
        except (TypeError, ValueError) as error:
            raise InvalidRecordError(f"It has no JSON form: {error}.") from None
        if errors:
            faults = (_fault(error.instance_path, error.instance, error.message) for error in errors)
            fields = [at for error in errors for at in error.instance_path[:1]]
            raise InvalidRecordError("".join(faults).strip(), fields)
        return {}

    return check
