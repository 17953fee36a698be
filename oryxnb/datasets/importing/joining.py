"""The files of a folder as one table. One that has not changed is taken from the rows stored last time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from oryxnb.datasets.digests import digest_file
from oryxnb.datasets.errors import ChangedMeanwhileError, DatasetError
from oryxnb.datasets.importing.cuts import notes_on_cuts, withdraw_cuts
from oryxnb.datasets.importing.joint_report import joint_report
from oryxnb.datasets.importing.joint_schema import JointSchema, Key, keys_of, name_of, plain_type
from oryxnb.datasets.importing.sources import Member
from oryxnb.datasets.labels import printable, some_of
from oryxnb.datasets.storage.parquet_files import RowRanges
from oryxnb.datasets.storage.parts import Part, load_parts
from oryxnb.datasets.storage.readings import plain_report
from oryxnb.datasets.storage.stored import StoredTable
from oryxnb.tables import AmbiguityError, ReadOptions, Table, TableError, open_table
from oryxnb.tables.errors import by_number, quote


class Joiner(ExitStack):
    """`earlier` is the folder's last table, if it was read with the same options."""

    def __init__(
        self,
        root: Path,
        options: ReadOptions,
        scratch: Path,
        progress: Callable[[float], None],
        earlier: StoredTable | None = None,
    ) -> None:
        super().__init__()
        self.root, self.options, self.scratch, self.progress = root, options, scratch, progress
        self.parts: list[Part] = []
        self.last_opened: Member | None = None
        self._known = load_parts(earlier.folder) if earlier else {}
        if earlier and self._known:  # opened now, since another import may remove it
            self._stored = self.enter_context(RowRanges(earlier.path))
            self._stored_keys = keys_of(entry["label"] for entry in earlier.about["schema"].values())
        self._staged: dict[str, Path] = {}  # the rows of the files that were read now
        self._done = self._share = 0.0
        self._schema_of = cache(lambda layout: pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(layout))))

    def table(self, members: list[Member]) -> Table:
        parts = self._parts_for(members)
        joint = self._joint_schema(parts)
        as_text = cache(lambda layout: joint.as_text(self._schema_of(layout)))
        for at, (member, part) in enumerate(zip(members, parts, strict=True)):
            if part.rows and as_text(part.layout) != part.as_text:
                parts[at] = self._with_text(member, part, as_text(part.layout))
        starts = accumulate((part.rows for part in parts), initial=0)
        self.parts = [replace(part, start=start) for part, start in zip(parts, starts, strict=False)]

        def batches() -> Iterator[pa.RecordBatch]:
            for part in parts:
                yield from (_conformed(part.name, columns, joint) for columns in self._columns_of(part))

        report = joint_report(parts, self.options, joint)
        return Table(joint.schema, sum(part.rows for part in parts), report.notes, batches, report=report)

    def _parts_for(self, members: list[Member]) -> list[Part]:
        """A file with only the first days of a month can't tell their order, so it follows the others."""
        parts: dict[str, Part] = {}
        unsure, self._share = [], 1 / len(members)
        for at, member in enumerate(members):
            self._done = at * self._share
            self.progress(self._done)
            try:
                parts[member.name] = self._part_for(member, {})
            except TableError as error:
                if not isinstance(error, AmbiguityError) or error.options != ("dayfirst",):
                    others = [other for other in members if other is not member]
                    withdraw_cuts(error, partial(self._first_cut, others))
                    raise
                unsure.append(member)
        orders = {part.reading["used"].get("dayfirst") for part in parts.values()} - {None}
        for member in unsure:
            parts[member.name] = self._part_for(member, {"dayfirst": min(orders)} if len(orders) == 1 else {})
        return [parts[member.name] for member in members]

    def _first_cut(self, members: list[Member], option: dict[str, Any]) -> str | None:
        """The first of the files that can be read without the option, and would lose cells by it."""
        for member in members:
            path = member.source.fetch(self.root, self.scratch / "file")
            with suppress(TableError), ExitStack() as stack:
                cut = self._open(stack, member.name, path, replace(self.options, **option)).report.cut_off
                if cut and cut != self._open(stack, member.name, path, self.options).report.cut_off:
                    return printable(member.name)
        return None

    def _part_for(self, member: Member, borrowed: dict[str, Any]) -> Part:
        known = self._known.get(member.name)
        if known and known.borrowed != borrowed:
            known = None
        if known and member.stamp and member.stamp == known.stamp:
            return known
        path = member.source.fetch(self.root, self.scratch / "file")
        digest = digest_file(path)
        if known and known.digest == digest:
            return replace(known, stamp=member.stamp)
        return replace(self._read(member, path, digest, replace(self.options, **borrowed)), borrowed=borrowed)

    def _with_text(self, member: Member, part: Part, columns: list[str | int]) -> Part:
        """Read it again, since the number 1.5 no longer says that it was written 1,50."""
        given = self.options.text or ()
        totals = part.reading["used"].get("totals")  # text does not add up
        usual = replace(self.options, **part.borrowed)
        path = member.source.fetch(self.root, self.scratch / "file")
        labels = [each for each in columns if isinstance(each, str)]
        if places := [each for each in columns if isinstance(each, int)]:
            with ExitStack() as stack:
                positions = self._open(stack, member.name, path, usual).positions or range(max(places) + 1)
            labels += [by_number(positions[at]) for at in places]
        options = replace(usual, totals=totals, text=given is True or [*given, *labels])
        again = self._read(member, path, part.digest, options if labels else usual)
        if again.rows != part.rows:
            raise DatasetError(
                f"{member.name} has other rows once {some_of(list(map(quote, labels)))} is text, as it is in "
                "other files. If a word in those files means no value, pass it as missing=."
            )
        return replace(part, as_text=columns, notes=again.notes)

    def _read(self, member: Member, path: Path, digest: str, options: ReadOptions) -> Part:
        self.last_opened = member
        staged = self._staged.setdefault(member.name, self.scratch / f"rows-{len(self._staged)}")
        with ExitStack() as stack:
            table = self._open(stack, member.name, path, options)
            plain = pa.schema((field.name, plain_type(field.type)) for field in table.schema)
            filled = [False] * len(plain)
            writing = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
            with pa.ipc.new_stream(str(staged), table.schema, options=writing) as writer:
                for batch in table.batches():
                    writer.write_batch(batch)
                    filled = [
                        before or column.null_count < len(column)
                        for before, column in zip(filled, batch.columns, strict=True)
                    ]
        if digest_file(path) != digest:
            raise ChangedMeanwhileError(member.name)
        # A column with no values says nothing about its type.
        own = pa.schema(
            each if has else each.with_type(pa.null()) for each, has in zip(plain, filled, strict=True)
        )
        layout, reading = own.serialize().to_pybytes().hex(), plain_report(table.report)
        notes, keys = [*notes_on_cuts(table.report), *table.notes], keys_of(plain.names)
        units = {name_of(keys[at]): unit for at, unit in table.units.items()}
        return Part(member.name, member.stamp, digest, table.rows, layout, notes, reading, units=units)

    def _open(self, stack: ExitStack, name: str, path: Path, options: ReadOptions) -> Table:
        def opening(options: ReadOptions) -> AbstractContextManager[Table]:
            def progress(done: float) -> None:
                self.progress(self._done + done * self._share)

            return open_table(path, options, name=name, scratch=self.scratch, progress=progress)

        try:
            return stack.enter_context(opening(options))
        except TableError as error:
            if error.options != ("text",) or isinstance(options.text, bool):
                raise
        with opening(replace(options, text=True)) as table:  # text= names a column that only other files have
            here = [label for label in options.text if label in table.schema.names]
        return stack.enter_context(opening(replace(options, text=here)))

    def _joint_schema(self, parts: list[Part]) -> JointSchema:
        by_layout = defaultdict(list)
        units: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for part in parts:
            by_layout[part.layout].append(printable(part.name))
            for label, unit in part.units.items():
                units[label][unit].append(printable(part.name))
        joint = JointSchema({self._schema_of(layout): names for layout, names in by_layout.items()}, units)
        for label in () if isinstance(self.options.text, bool) else self.options.text:
            if label not in joint.schema.names and label not in map(by_number, range(len(joint.types))):
                raise TableError(f"text= names {label!r}, which is a column of none of the files.", "text")
        return joint

    def _columns_of(self, part: Part) -> Iterator[dict[Key, pa.Array]]:
        if not part.rows:
            return
        own = self._schema_of(part.layout)
        keys = keys_of(own.names)
        filled = {key for key, kind in zip(keys, own.types, strict=True) if kind != pa.null()}
        with ExitStack() as stack:
            if staged := self._staged.get(part.name):
                batches = pa.ipc.open_stream(stack.enter_context(pa.OSFile(str(staged))))
            else:
                keys, batches = self._stored_keys, self._stored.batches(part.start, part.rows)
            for batch in batches:
                columns = {key: each for key, each in zip(keys, batch.columns, strict=True) if key in filled}
                yield columns or {("", -1): pa.nulls(batch.num_rows)}


def _conformed(name: str, columns: dict[Key, pa.Array], joint: JointSchema) -> pa.RecordBatch:
    rows, arrays = len(next(iter(columns.values()))), []
    for key, kind in joint.types.items():
        try:
            arrays.append(columns[key].cast(kind) if key in columns else pa.nulls(rows, kind))
        except pa.ArrowException as error:
            raise TableError(
                f"{quote(key[0])} in {name} does not fit the type that it has in the other files: {error}. "
                f"To keep it as it is written, pass text=[{key[0]!r}].",
                "text",
            ) from error
    return pa.record_batch([*arrays, pa.repeat(printable(name), rows)], schema=joint.schema)
