"""What the HTTP routes do: check their parameters, call the datasets package, and answer in JSON."""

from __future__ import annotations

import json
import math
import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from tornado import httputil

from oryxnb.datasets import library
from oryxnb.datasets.dataset import infos_of
from oryxnb.datasets.errors import NameTakenError, SummaryError, UnknownDatasetError
from oryxnb.datasets.importing.imports import Import
from oryxnb.datasets.loading import load_libraries
from oryxnb.datasets.storage.catalog import Catalog
from oryxnb.datasets.storage.stored import StoredTable
from oryxnb.errors import OryxError, suggest
from oryxnb.tables import ReadOptions, TableError, files

MOST_ROWS = 10_000
_USUAL_ROWS = 100
_UPLOAD_PARAMETERS = ["name", "filename", "replace", *(field.name for field in fields(ReadOptions))]
_UPLOADS_ONLY = "Send the file itself, as the body or as a form's file: a URL or a server path is never read."

Parameters = dict[str, list[str]]


class BadRequestError(OryxError):
    """A request's parameters or body are wrong."""


class NotReadyError(OryxError):
    """The dataset is still being imported, or its import failed."""


def status_of(error: OryxError) -> int:
    if isinstance(error, BadRequestError | SummaryError | TableError):
        return 400
    return (
        404
        if isinstance(error, UnknownDatasetError)
        else 409
        if isinstance(error, NotReadyError | NameTakenError)
        else 500
    )


class Service:
    def __init__(self, server_root: Path) -> None:
        self.catalog = Catalog(server_root.absolute() / "data")

    def listing(self) -> str:
        infos = infos_of(library.list_in(self.catalog))
        return _to_json({"datasets": [{k: v for k, v in info.items() if k != "schema"} for info in infos]})

    def info(self, name: str) -> str:
        info = library.find(self.catalog, name).info()
        if info["state"] == "deleted":
            raise UnknownDatasetError(f"The dataset {name!r} has been deleted.")
        if name == info["name"] and (newer := info.pop("replacement", None)):
            info = {**newer, "earlier": info}  # whoever polls a name waits for its last import
        return _to_json(info)

    def delete(self, name: str) -> None:
        dataset = library.find(self.catalog, name)
        pending = [record.id for record in self.catalog.named(name) if record.state == "pending"]
        for each in [library.find(self.catalog, id) for id in pending] or [dataset]:
            each.delete()

    def summary(self, name: str, parameters: Parameters) -> str:
        _allow(parameters, ["group"])
        summary = self._table(name).summary(parameters.get("group")).to_dict()
        if "groups" in summary:  # JSON has only text for keys, in which a missing value would meet "null"
            summary["groups"] = [{"value": value, **group} for value, group in summary["groups"].items()]
        return _to_json(summary)

    def rows(self, name: str, parameters: Parameters) -> str:
        _allow(parameters, ["offset", "limit"])
        offset = _number(parameters, "offset", 0, 2**62)
        limit = _number(parameters, "limit", _USUAL_ROWS, MOST_ROWS)
        table = self._table(name)
        load_libraries()
        import pyarrow as pa

        from oryxnb.datasets.pandas_types import as_text, is_from_pandas

        page = table.read(offset, limit).rename_columns(list(table.about["schema"]))
        shown = [as_text(each) if is_from_pandas(each.type) else each for each in page.columns]
        rows = pa.table(shown, names=page.column_names).to_pylist()
        said = {key: value for key, value in (("warning", table.warning), ("notes", table.notes)) if value}
        return _to_json(
            {"total": table.about["rows"], "offset": offset, "limit": limit, **said, "rows": rows}
        )

    def begin_upload(self, parameters: Parameters) -> Import:
        _upload_settings(parameters)
        return Import(self.catalog)

    def finish_upload(self, job: Import, parameters: Parameters) -> dict[str, Any]:
        filename, name, options, forced = _upload_settings(parameters)
        _check_is_upload(job.spool)
        if filename and not name and not forced:
            name = library.name_for_upload(self.catalog, filename, options)
        dataset = library.start_upload(job, filename, name, options, forced)
        return {"id": dataset.id, "name": dataset.name, "state": "pending"}

    def take_form(self, job: Import, content_type: str, form: bytes) -> Parameters:
        return _spool_form(job, content_type, form)

    def _table(self, name: str) -> StoredTable:
        dataset = library.find(self.catalog, name)
        if table := dataset.stored():
            return replace(table, warning=dataset.info().get("warning", ""))
        if dataset.state == "deleted":
            raise UnknownDatasetError(f"The dataset {name!r} has been deleted.")
        raise NotReadyError(
            dataset.error or f"{dataset.name!r} is still being imported. Ask again once it is ready."
        )


def _allow(parameters: Parameters, allowed: list[str]) -> None:
    for name in parameters.keys() - allowed:
        hint = f" {_UPLOADS_ONLY}" if name in ("url", "path", "source", "file") else suggest(name, allowed)
        raise BadRequestError(f"There is no parameter {name!r}.{hint}")


def _number(parameters: Parameters, name: str, usual: int, most: int) -> int:
    text = parameters.get(name, [str(usual)])[-1]
    if not re.fullmatch(r"[0-9]{1,19}", text) or int(text) > most:
        raise BadRequestError(f"{name} must be a whole number from 0 to {most:,}, not {text!r}.")
    return int(text)


def _upload_settings(parameters: Parameters) -> tuple[str, str | None, ReadOptions, bool]:
    _allow(parameters, _UPLOAD_PARAMETERS)
    given: dict[str, Any] = {
        key: values if key in ("missing", "text") else values[-1] for key, values in parameters.items()
    }
    filename, name = files.file_name(Path(given.pop("filename", ""))), given.pop("name", None)
    try:
        library.check_name(name)
    except OryxError as error:
        raise BadRequestError(str(error)) from error
    if (forced := given.pop("replace", "false").lower()) not in ("true", "false"):
        raise BadRequestError(f"replace must be true or false, not {forced!r}.")
    return filename, name, ReadOptions.from_text(given), forced == "true"


def _spool_form(job: Import, content_type: str, form: bytes) -> Parameters:
    """Save the form's file, and return its other fields."""
    entries: dict[str, list[bytes]] = {}
    uploads: dict[str, list[httputil.HTTPFile]] = {}
    try:
        httputil.parse_body_arguments(content_type, form, entries, uploads)
        parameters = {name: [value.decode() for value in values] for name, values in entries.items()}
    except (httputil.HTTPInputError, UnicodeError) as error:
        raise BadRequestError(f"The form can't be read: {error}.") from error
    found = [upload for field in uploads.values() for upload in field]
    if len(found) != 1:
        raise BadRequestError(f"The form has {len(found)} files, and must have one. {_UPLOADS_ONLY}")
    job.spool.write_bytes(found[0].body)
    return {"filename": [found[0].filename], **parameters}


def _check_is_upload(spool: Path) -> None:
    size = spool.stat().st_size if spool.exists() else 0
    if not size:
        raise BadRequestError(f"The upload is empty. {_UPLOADS_ONLY}")
    # Such a request would otherwise make a table of one row.
    asks_for_source = (
        rb'(?s)\s*((\w+=[^\n]*&)?(url|path|source)=[^\n]*\s*$|\{[^{\[]*"(url|path|source)"\s*:[^{\[]*$)'
    )
    if size < 4096 and re.match(asks_for_source, spool.read_bytes()):
        raise BadRequestError(_UPLOADS_ONLY)


def _to_json(value: Any) -> str:
    def spell(other: Any) -> str:
        return str(other.isoformat() if hasattr(other, "isoformat") else other)

    try:
        return json.dumps(value, default=spell, allow_nan=False)
    except ValueError:  # looking at every value takes longer than writing it, so only when needed
        return json.dumps(_finite(value), default=spell, allow_nan=False)


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value
