"""How each kind of output becomes bytes, and comes back."""

from __future__ import annotations

import io
import json
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from xxhash import xxh3_128_hexdigest

from oryxnb.basics import is_frame
from oryxnb.errors import import_extra
from oryxnb.fingerprint.distributions import third_party
from oryxnb.fingerprint.files import file_digest, read_of_source, state_of
from oryxnb.fingerprint.shapes import ATOMS
from oryxnb.fingerprint.values import Digested, digest_value
from oryxnb.store import parquet, pickling
from oryxnb.store.memory import memory


class Staged(NamedTuple):
    """An output that a running task has saved, and that is not in the store yet."""

    format: str
    data: bytes | memoryview | str  # the bytes, or the path of a finished temporary file
    digest: str  # of the content, whatever the bytes
    rows: int | None = None
    names: tuple[pickling.Name, ...] = ()  # the user's classes and functions that loading it needs
    modules: tuple[str, ...] = ()  # and the libraries
    holds_code: bool = False  # the user's own, which has no name to be found by
    behind: tuple[pickling.Name, ...] = ()  # the names that such code, or a formula, uses

    def decoded(self) -> Any:
        return decode(self.format, Path(self.data) if isinstance(self.data, str) else bytes(self.data), {})


class Format(NamedTuple):
    extension: str
    dump: Callable[..., None]
    decode: Callable[..., Any]
    for_frames: bool = False


def _flat(frame: Any) -> Any:
    """Text formats keep no index, so a named one, which holds data, becomes columns."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _write_csv(frame: Any, file: BinaryIO, **options: Any) -> None:
    (frame if "index" in options else _flat(frame)).to_csv(file, **{"index": False, **options})


def _read_csv(data: Any, **options: Any) -> Any:
    import pandas as pd

    exact_by_default = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    exact = {} if exact_by_default else {"float_precision": "round_trip"}
    try:
        return pd.read_csv(io.BytesIO(data), **{**exact, "low_memory": False, **options})
    except pd.errors.EmptyDataError:
        return pd.DataFrame()


def _write_sheets(frames: dict[str, Any], file: BinaryIO, **options: Any) -> None:
    import pandas as pd

    import_extra("openpyxl", "excel", "Saving Excel files")
    with pd.ExcelWriter(file, engine="openpyxl") as writer:
        for name, frame in frames.items():
            settings = {"index": False, "sheet_name": name, **options}
            (frame if "index" in options else _flat(frame)).to_excel(writer, **settings)
        for cell in (cell for sheet in writer.book for row in sheet.iter_rows() for cell in row):
            if cell.data_type in ("f", "e"):  # text such as "=1+1" stays text
                cell.data_type = "s"


def _read_sheet(data: Any, **options: Any) -> Any:
    import pandas as pd

    import_extra("openpyxl", "excel", "Loading Excel files")
    return pd.read_excel(io.BytesIO(data), **{"engine": "openpyxl", **options})


def _json_default(value: Any) -> Any:
    if type(value).__module__ == "numpy":
        return value.tolist()
    raise TypeError(f"JSON has no form for a {type(value).__name__}")


_to_json = json.JSONEncoder(default=_json_default).encode


def _write_json(value: Any, file: BinaryIO, **options: Any) -> None:
    text = json.dumps(value, **{"default": _json_default, **options}) if options else _to_json(value)
    file.write(text.encode())


def _write_text(text: Any, file: BinaryIO, **_: Any) -> None:
    if not isinstance(text, str):
        raise TypeError(f"Markdown must be str, not {type(text).__name__}")
    file.write(text.encode())


_MANY_ROWS = 10_000
_GZIP = {"method": "gzip", "mtime": 0, "compresslevel": 3}
FORMATS = {
    "parquet": Format("parquet", parquet.dump, parquet.decode, True),
    "csv": Format("csv", _write_csv, _read_csv, True),
    "csv.gz": Format(
        "csv.gz",
        lambda frame, file, **options: _write_csv(frame, file, **{**options, "compression": _GZIP}),
        lambda data, **options: _read_csv(data, **{**options, "compression": "gzip"}),
        True,
    ),
    "xlsx": Format(
        "xlsx",
        lambda frame, file, **options: _write_sheets({"Sheet1": frame}, file, **options),
        _read_sheet,
        True,
    ),
    "sheets": Format("xlsx", _write_sheets, _read_sheet),
    "json": Format("json", _write_json, lambda data, **options: json.loads(str(data, "utf-8"), **options)),
    "markdown": Format("md", _write_text, lambda data: str(data, "utf-8")),
    "pickle": Format("pkl", pickling.dump, pickling.load),
    "object": Format("", pickling.dump, lambda token: memory().objects[bytes(token)]),
}


def decode(format: str, source: bytes | Path, options: dict[str, Any]) -> Any:
    if isinstance(source, Path) and format not in ("parquet", "pickle"):  # those two read files themselves
        source = source.read_bytes()
    return FORMATS[format].decode(source, **options)


def stage(
    value: Any, format: str, options: dict[str, Any], scratch: Callable[[], str] | None = None
) -> Staged:
    """Turn a value into bytes at once, so that changing it afterwards changes nothing stored.

    A long frame or array is written straight into the temporary file that `scratch` names.
    """
    if format == "auto":
        format = "parquet" if is_frame(value) else "pickle"
    if format == "pickle" and type(value) in ATOMS:
        return Staged(format, pickle.dumps(value, 5), digest_value(value))
    if format in ("csv", "csv.gz", "xlsx") and type(value).__name__ == "Series":
        value = value.to_frame()
    if FORMATS[format].for_frames and not is_frame(value):
        raise TypeError(f"it is of type {type(value).__name__}, not a DataFrame")
    shape = getattr(value, "shape", None)
    rows = shape[0] if isinstance(shape, tuple) and shape and isinstance(shape[0], int) else None
    if format in ("json", "markdown", "csv", "csv.gz"):
        FORMATS[format].dump(value, buffer := io.BytesIO(), **options)
        modules = ("pandas",) * FORMATS[format].for_frames
        return Staged(format, buffer.getvalue(), xxh3_128_hexdigest(buffer.getvalue()), rows, (), modules)
    # These formats' bytes vary with hash seeds, chunking or the clock, so the value is digested.
    content = Digested([value, options] if options else value)
    names = list(map(pickling.name_of, content.code))
    whole = all(names) and not content.opaque and not content.files
    dump = partial(
        FORMATS[format].dump, value, **options, **({"plain": not names} if format == "pickle" else {})
    )
    data: bytes | str = ""
    if whole and scratch and rows and rows > _MANY_ROWS:
        # If the disk is full, the value is still here to be kept in memory.
        with suppress(OSError), open(path := scratch(), "x+b") as file:
            dump(file)
            file.flush()
            data = path
    if not data:
        dump(buffer := io.BytesIO())
        data = buffer.getvalue()
    digest = content.digest if whole else digest_value(data)
    for path in content.files:  # an Arrow dataset is as new as the files behind it
        digest = digest_value(digest + state_of(":".join(read_of_source(path))))
    modules = tuple(third_party(content.modules))
    nameless = [item for item, name in zip(content.code, names, strict=True) if not name]
    holders = [value] if "statsmodels" in modules else nameless
    behind = tuple(pickling.names_behind(holders)) if holders else ()
    return Staged(format, data, digest, rows, tuple(filter(None, names)), modules, bool(nameless), behind)


def stage_object(value: Any) -> Staged:
    token = os.urandom(16)
    memory().objects[token] = value
    return Staged("object", token, token.hex(), modules=tuple(third_party(Digested(value).modules)))


def stage_file(path: str, format: str) -> Staged:
    """An output that the task wrote itself."""
    rows = None
    if format == "parquet":
        import pyarrow.parquet as pq

        rows = pq.read_metadata(path).num_rows
    return Staged(
        format, path, file_digest(path, is_ours=True), rows, (), ("pandas",) * FORMATS[format].for_frames
    )
