"""One schema for several files, and what there is to say about how they differ."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import pyarrow as pa

from oryxnb.datasets.errors import DatasetError
from oryxnb.datasets.labels import some_of
from oryxnb.datasets.schema import is_text, simpletype_of
from oryxnb.tables.errors import quote

Key = tuple[str, int]  # a label, and how many columns before it have the same


def keys_of(labels: Iterable[str]) -> list[Key]:
    seen, keys = Counter[str](), []
    for label in labels:
        keys.append((label, seen[label]))
        seen[label] += 1
    return keys


def name_of(key: Key) -> str:
    """A key as text, to be stored."""
    return f"{key[0]}\0{key[1]}" if key[1] else key[0]


class JointSchema:
    """Columns are matched by their exact labels. One whose files agree on no type or unit is text."""

    def __init__(self, files: dict[pa.Schema, list[str]], units: dict[str, dict[str, list[str]]]) -> None:
        """The names of the files with each schema, and of those with each unit in each column."""
        self._files = {schema: set(names) for schema, names in files.items()}
        self._holders: dict[Key, dict[pa.DataType, list[pa.Schema]]] = defaultdict(lambda: defaultdict(list))
        for schema in files:
            for key, kind in zip(keys_of(schema.names), schema.types, strict=True):
                self._holders[key][kind].append(schema)
        self._check_they_are_alike()
        common = {key: _common_type(list(kinds)) for key, kinds in self._holders.items()}
        self._mixed = [key for key, kind in common.items() if kind is None]
        self._units = {key: found for key in common if len(found := units.get(name_of(key), {})) > 1}
        self._text = {*self._mixed, *self._units}
        self.types = {key: pa.string() if key in self._text else kind for key, kind in common.items()}
        self.file_label = "file"
        while any(label.lower() == self.file_label for label, _ in self.types):
            self.file_label = f"source_{self.file_label}"
        fields = [(label, kind) for (label, _), kind in self.types.items()]
        self.schema = pa.schema([*fields, (self.file_label, pa.string())])

    def as_text(self, schema: pa.Schema) -> list[str | int]:
        """The columns that a file with this schema must keep as written: by label, or by place if shared."""
        return [
            key[0] if schema.names.count(key[0]) == 1 else at
            for at, key in enumerate(keys_of(schema.names))
            if key in self._text and schema.types[at] not in (pa.string(), pa.null())
        ]

    def notes(self) -> Iterator[str]:
        by_holders: dict[frozenset[pa.Schema], list[str]] = defaultdict(list)
        for key, kinds in self._holders.items():
            by_holders[frozenset(each for schemas in kinds.values() for each in schemas)].append(_spell(key))
        for schemas, labels in by_holders.items():
            having, lacking = self._names(schemas), self._names(self._files.keys() - schemas)
            if lacking:
                where = f"{len(lacking):,} of {len(having) + len(lacking):,} files"
                which = f"all but {some_of(having)}" if len(having) < len(lacking) else some_of(lacking)
                yield f"No values for {some_of(labels, 20)} in {where}: {which}."
        for key in self._mixed:
            kinds = {kind: schemas for kind, schemas in self._holders[key].items() if kind != pa.null()}
            found = (f"{_type_name(kind)} in {some_of(self._names(each))}" for kind, each in kinds.items())
            yield f"Kept {_spell(key)} as text: it is {'; '.join(found)}."
        for key, units in self._units.items():
            found = (f"{unit or 'none'} in {some_of(names)}" for unit, names in units.items())
            yield f"Kept {_spell(key)} as text: its unit is {'; '.join(found)}."

    def _names(self, schemas: Iterable[pa.Schema]) -> list[str]:
        return sorted(name for schema in schemas for name in self._files[schema])

    def _check_they_are_alike(self) -> None:
        usual = max(self._files, key=lambda schema: len(self._files[schema]))
        for schema in self._files:
            if set(schema.names).isdisjoint(usual.names):
                raise DatasetError(
                    f"{self._names([schema])[0]} and {self._names([usual])[0]} have no column in common. "
                    "Move away what does not belong, or give a pattern that leaves it out."
                )


def plain_type(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if is_text(kind) else kind


def _common_type(kinds: list[pa.DataType]) -> pa.DataType | None:
    if any(map(pa.types.is_decimal, kinds)) and any(map(pa.types.is_floating, kinds)):
        return None  # a float would round the decimals
    if any(map(pa.types.is_timestamp, kinds)):
        kinds = [pa.timestamp("ms") if pa.types.is_date(kind) else kind for kind in kinds]
    try:
        schemas = [pa.schema([("", kind)]) for kind in kinds]
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None
    return pa.string() if common == pa.null() else common


def _type_name(kind: pa.DataType) -> str:
    return f"datetime in {kind.tz}" if getattr(kind, "tz", None) else simpletype_of(kind)


def _spell(key: Key) -> str:
    label, before = key
    return (
        f"{quote(label)}{f' (no. {before + 1})' * bool(before)}"
        if label
        else f"unlabelled column {before + 1}"
    )
